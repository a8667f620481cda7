"""A traced bug with a customer's details in it, for the tests of `promote`."""

import json

from fakes.langfuse import turn

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
ASKED = "I'm Maria Okonkwo (maria.okonkwo@gmail.com, +1 415 555 2671). Order 88213 never came."
RAW = ["maria", "okonkwo", "gmail", "555 2671", "88213"]
LOOKUP = ("lookup_order", {"order_id": "88213"})
REFUND = ("--must-call", "create_refund")


def store(project, *rows):
    path = project.root.parent / "observations.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    project("export", "--from", path)


def bug(trace_id=TRACE, asked=ASKED, said="Sorry Maria, I am unable to help with 88213.", calls=(LOOKUP,), **fields):
    return turn(trace_id, asked, said, calls=calls, **fields)


def cases(project):
    path = project.root / "evals/cases.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def replying(agent, output, *calls):
    made = [{"name": call} if isinstance(call, str) else call for call in calls]
    agent.reply = lambda body: {"output": output, "tool_calls": made}


def assert_clean(*texts):
    assert [value for value in RAW for text in texts if value in str(text).lower()] == []
