"""OpenAI's chat completions, whole or streamed."""

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.llm.messages.streams import Event
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    """An application's own `choices`, such as buttons to offer, are not a model's."""
    choices = event.fields.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    return isinstance(first, dict) and not first.keys().isdisjoint(("message", "delta", "finish_reason"))


def read(reply: Reply) -> Answer:
    choices = streams.first_choices(reply.events)
    for choice in choices:
        check_stop_reason(choice)
        if choice.get("error"):  # OpenRouter puts a provider's failure here.
            raise Unfinished("the reply holds an error", choice["error"])
    if not reply.streamed:
        return from_messages(reply.value)
    speaking = [choice for choice in choices if choice.get("finish_reason") or any(streams.delta_of(choice).values())]
    require_end(reply.has_end_marker or (speaking and speaking[-1].get("finish_reason")))
    return from_messages(streams.join_openai_chat(reply.events))


def usage(reply: Reply) -> list[Usage]:
    """Each completion's last count: some servers send a running one with every chunk."""
    by_completion = {}
    for event in reply.events:
        fields = event.fields
        if found := read_usage(fields.get("usage"), fields.get("model")):
            by_completion[fields.get("id")] = found[0]
    return list(by_completion.values())
