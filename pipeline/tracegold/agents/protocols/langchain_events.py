"""LangChain's `astream_events`, which ends when the run that it began with does."""

from tracegold.agents.protocols import langchain
from tracegold.agents.protocols.base import Reply, require_end
from tracegold.llm.messages import read_tool_calls, streams
from tracegold.records import Answer, Usage

recognises = streams.is_langchain_step


def read(reply: Reply) -> Answer:
    steps = [event.fields for event in reply.events if recognises(event)]
    for step in steps:
        langchain.check_interrupt((step.get("data") or {}).get("chunk"))
    only_tokens = steps[0]["event"] != "on_chain_start"
    require_end(streams.run_ended(steps) or (only_tokens and reply.has_end_marker))
    model_ends = [step for step in steps if step["event"] == "on_chat_model_end"]
    if model_ends:
        langchain.check_message((model_ends[-1].get("data") or {}).get("output"))
    run = streams.join_langchain_steps(reply.events)
    output = Reply.whole(run["output"])
    answer = langchain.read(output) if langchain.recognises(output.events[0]) else Answer(output=run["output"])
    if "tool_calls" in run:
        answer.tool_calls = read_tool_calls(run["tool_calls"]) or answer.tool_calls or []
    return answer


def usage(reply: Reply) -> list[Usage]:
    """The counts of every model call, those inside tools included."""
    ends = [event.fields for event in reply.events if event.fields.get("event") == "on_chat_model_end"]
    messages = [streams.unboxed((step.get("data") or {}).get("output")) or {} for step in ends]
    return [item for message in messages for item in langchain.usage_of_message([message])]
