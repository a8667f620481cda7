"""Dify's chat, agent and workflow apps, streaming or blocking."""

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import PartialTurn, Reply, require_end
from tracegold.llm.messages.streams import Event, Json
from tracegold.llm.messages.values import decoded
from tracegold.llm.usage import amount, as_totals, read_usage, with_cost
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    if event.fields.get("event") in ("message", "agent_message", "message_replace"):
        return "answer" in event.fields
    return "workflow_run_id" in event.fields and "task_id" in event.fields


def read(reply: Reply) -> Answer:
    turn = PartialTurn()
    is_agent = False
    outputs = None
    ended = not reply.streamed
    for event in reply.events:
        fields = event.fields
        match fields.get("event", "" if reply.streamed else "workflow_finished"):
            case "agent_message":
                is_agent = True
                turn.add_text(fields["answer"])
            case "message":
                if is_agent:  # An agent app ends by repeating its whole answer.
                    turn.start_message()
                turn.add_text(fields["answer"])
            case "message_replace" | "text_replace":  # Moderation, in a chat and in a workflow.
                turn.text = [fields["answer"] if "answer" in fields else fields["data"]["text"]]
            case "text_chunk":
                turn.add_text(fields["data"]["text"])
            case "agent_thought" if fields.get("tool"):
                _add_calls(turn, fields)
            case "workflow_paused":
                raise Unfinished("the workflow stopped at an interrupt")
            case "workflow_finished":
                if fields["data"]["status"] not in ("succeeded", "partial-succeeded"):
                    raise Unfinished("the workflow failed", fields["data"].get("error") or fields["data"]["status"])
                outputs = fields["data"].get("outputs")
                ended = True
            case "message_end":
                ended = True
    require_end(ended)
    answer = turn.answer(shows_tools=False)  # Tools that are nodes of a workflow are not reported as calls.
    answer.output = answer.output or outputs or ""
    return answer


def _add_calls(turn: PartialTurn, thought: Json) -> None:
    """A thought names its tools as `a;b`, keys their inputs and results by name, and is sent again as it fills."""
    for number, name in enumerate(thought["tool"].split(";")):
        key = f"{thought['id']} {number}"
        if key not in turn.open_calls:
            turn.add_call(key, key, name, None)
        if thought.get("tool_input"):
            turn.open_calls[key]["args"] = _of_tool(thought["tool_input"], name)
        if thought.get("observation"):
            turn.add_result(key, _of_tool(thought["observation"], name))


def _of_tool(text: object, name: str) -> object:
    value = decoded(text)
    return value.get(name, value) if isinstance(value, dict) else value


def usage(reply: Reply) -> list[Usage]:
    """A chat's total, or else each of a workflow's nodes that called a model."""
    ends = [event.fields for event in reply.events if event.fields.get("event") in ("message", "message_end")]
    stated = [(fields.get("metadata") or {}).get("usage") for fields in ends[-1:]]
    if not any(stated):
        nodes = [event.fields["data"] for event in reply.events if event.fields.get("event") == "node_finished"]
        stated = [(node.get("outputs") or {}).get("usage") for node in nodes]
    return [item for counts in stated if counts for item in _priced(counts)]


def _priced(counts: Json) -> list[Usage]:
    """Dify gives its price as text, in the provider's currency, and as 0 for a model whose price it lacks."""
    price = amount(counts.get("total_price")) if counts.get("currency", "USD") == "USD" else None
    return with_cost(as_totals(read_usage(counts)), price or None)
