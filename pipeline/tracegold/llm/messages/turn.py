"""One turn of a conversation: what the agent called, and what it said in the end."""

from collections import defaultdict, deque
from typing import Any

from tracegold.llm.messages.shapes import Call, Message, read_call, read_chat, read_result
from tracegold.llm.messages.values import decoded, storable
from tracegold.records import Answer, AnswerTurn, ToolCall


def read_reply(value: Any) -> Answer | None:
    """The answer in a parsed reply of OpenAI, Anthropic, Gemini or LangChain shape, or None for any other shape."""
    fields = value if isinstance(value, dict) else {}
    inner = fields.get("output")
    if isinstance(inner, dict) and "intermediate_steps" in inner:
        fields = inner
    steps = fields.get("intermediate_steps")
    if isinstance(steps, list) and fields.get("output") is not None:
        output = fields["output"]
        output = read_chat({"role": "ai", "content": output}).messages[0].text if isinstance(output, list) else output
        return Answer(output=storable(output), tool_calls=as_records([read_call(step) for step in steps]))
    if isinstance(value, str) or (isinstance(fields.get("output"), str) and "role" not in fields):
        return None  # Plain text, or our own shape whatever else it carries.
    chat = read_chat(value)
    turn = last_turn(chat.messages)
    if not any(message.role == "assistant" for message in turn):
        return None
    beside = fields.get("tool_calls")  # An application may list its calls next to a message that holds none.
    calls = as_records(calls_in(turn) or [read_call(entry) for entry in (beside if isinstance(beside, list) else [])])
    answer = Answer(output=storable(final_text(turn)), tool_calls=calls, model=storable(chat.model) or None)
    if any(message.calls for message in chat.messages[: -len(turn)]):
        answer.transcript = _by_turn(chat.messages[: -len(turn)])
        answer.transcript[-1].tool_calls = calls
    return answer


def _by_turn(messages: list[Message]) -> list[AnswerTurn]:
    """Each human message with the calls that follow it. The first entry is for what comes before any."""
    turns: list[tuple[str | None, list[Message]]] = [(None, [])]
    for message in messages:
        if message.asks:
            turns.append((message.text, []))
        else:
            turns[-1][1].append(message)
    return [AnswerTurn(input=asked, tool_calls=as_records(calls_in(rest))) for asked, rest in turns]


def read_tool_calls(value: Any) -> list[ToolCall]:
    """A list of calls in any known spelling. An entry that cannot be read raises ValueError: it is never dropped."""
    entries = decoded(value)
    if not isinstance(entries, list):
        raise ValueError('the tool calls are not a list. Send them like [{"name": "lookup_order", "args": {}}]')
    calls = [read_call(entry) for entry in entries]
    for number, call in enumerate(calls, 1):
        if not call.name:
            raise ValueError(f'tool call {number} names no tool. Send it like {{"name": "lookup_order", "args": {{}}}}')
    return as_records(calls) or []


def last_turn(messages: list[Message]) -> list[Message]:
    """What follows the user's last message."""
    for index in range(len(messages) - 1, -1, -1):
        if messages[index].asks:
            return messages[index + 1 :]
    return messages


def final_text(turn: list[Message]) -> str:
    """The assistant's last words, unless a tool ran after them."""
    for message in reversed(turn):
        if message.role == "assistant" and message.text:
            return message.text
        if message.results:
            break
    return ""


def calls_in(messages: list[Message]) -> list[Call]:
    """The calls in these messages, each given its result: by id, else by name, else in order."""
    calls: list[Call] = []
    waiting: defaultdict[tuple[str, str], deque[Call]] = defaultdict(deque)
    for message in messages:
        for call in message.calls:
            calls.append(call)
            for key in (("id", call.id), ("name", call.name), ("name", "")):
                waiting[key].append(call)
        for result in message.results:
            queue = (result.id and waiting.get(("id", result.id))) or waiting["name", result.name]
            while queue and queue[0].result is not None:
                queue.popleft()
            if queue:
                queue.popleft().result = "" if result.result is None else result.result
    return calls


def as_records(calls: list[Call]) -> list[ToolCall] | None:
    """Convert calls to records. None if one could not be read, since a shorter list would pass for the whole truth."""
    if not all(call.name for call in calls):
        return None
    return [
        ToolCall(name=storable(call.name), args=storable(call.args), result=storable(read_result(call.result)))
        for call in calls
    ]
