"""What `lint` and the rot warnings make of a tool that was renamed or removed."""

import json

import pytest

NEEDS = {"id": "needs", "input": "refund", "must_call": {"name": "refund", "args": {"order": 1}}}
FORBIDS = {"id": "forbids", "input": "hello", "must_include": "done", "must_not_call": ["refund", "never_seen"]}


@pytest.fixture
def calls(agent):
    """The agent makes these calls when it is asked for a refund."""
    made = [{"name": "refund", "args": {"order": 1}}]
    agent.reply = lambda body: {"output": "done", "tool_calls": made if "refund" in str(body["input"]) else []}
    return made


def warnings(project):
    return [line for line in json.loads(project("lint", "--json", code=0).stdout)["warnings"] if " names " in line]


def rot(project):
    return [flag["kind"] for flag in json.loads(project("run", "--json", code=0).stdout)["rot"] if flag["case_id"]]


def test_lint_names_every_place_that_has_the_old_name(project, calls):
    project.config('[agent]\nturns = "each"')
    turn = {"role": "user", "content": "hi", "must_not_call": "refund"}
    project.cases(NEEDS, FORBIDS, {"id": "talk", "history": [turn], "input": "bye"})
    assert warnings(project) == []
    project("run", code=0)
    assert warnings(project) == []
    calls[0]["name"] = "create_refund"
    project("run", "--no-confirm", code=1)
    found = warnings(project)
    assert [line.partition(" names refund")[0] for line in found] == [
        "evals/cases.jsonl:1: needs: must_call",
        "evals/cases.jsonl:2: forbids: must_not_call",
        "evals/cases.jsonl:3: talk: history.0.must_not_call",
    ]
    assert all("It calls create_refund in its place" in line for line in found)


def test_a_forbidden_tool_that_was_renamed_is_named_and_one_that_was_fixed_is_not(project, calls):
    project.cases(FORBIDS | {"input": "refund"})
    project("run", code=1)
    calls[0]["name"] = "lookup_order"
    project("run", "--repeat", 3, code=0)
    assert warnings(project) == []
    calls[0]["name"] = "create_refund"
    project("run", code=0)
    assert len(warnings(project)) == 1


def test_a_removed_tool_is_named_once_its_cases_have_been_asked_enough(project, calls):
    project.cases(NEEDS, FORBIDS)
    project("run", code=0)
    project("run", "--case", "forbids", "--repeat", 3, code=0)
    calls.clear()
    project("run", "--no-confirm", code=1)
    assert warnings(project) == []
    project("run", code=1)
    assert [line.endswith("If the tool is gone, change the case.") for line in warnings(project)] == [True, True]


@pytest.mark.parametrize(
    ("args", "wanted", "flags"),
    [
        ({"order": 1}, {"order": 1}, []),
        ({"order": 2}, {}, ["green_by_edit"]),  # Renamed, and weakened too.
        ({"text": "sorry"}, {}, ["green_by_edit"]),  # Another tool altogether.
    ],
)
def test_following_a_new_name_is_no_rot(project, calls, args, wanted, flags):
    project.cases(NEEDS)
    project("run", code=0)
    calls[0] = {"name": "create_refund", "args": args}
    project("run", code=1)
    project.cases(NEEDS | {"must_call": {"name": "create_refund", "args": wanted}})
    assert rot(project) == flags
    assert warnings(project) == []
