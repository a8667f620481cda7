"""Tool calls and final answers that a model writes into its text, as ReAct prompts ask it to."""

import json
import re
from typing import Any

from tracegold.jsontext import as_text
from tracegold.messages.shapes import ROLES, Call, Message, read_call, read_chat
from tracegold.messages.values import decoded, storable

ACTION = re.compile(r"^Action: *`?([^\n`]{1,100})`?\s{1,9}Action Input:\s*", re.MULTILINE)
FINAL = re.compile(r"^(?:Final )?Answer: *", re.MULTILINE)
SPEAKER = re.compile(r"^(system|developer|user|human|assistant|ai|tool): ", re.IGNORECASE | re.MULTILINE | re.ASCII)
THINKING = ("Thought:", "Final Answer:", "I now ")
OBSERVATION = "Observation:"
# The frames that a framework or a retrieval prompt puts around what the user asked.
FRAMES = (
    re.compile(r"\s*Current Task: (.+?)\n\nThis is the expected? criteria", re.DOTALL),
    re.compile(r"New task:\n(.+)", re.DOTALL),
    re.compile(
        r"(?is)(?=.{0,300}?\b(?:context|documents?)\b).*\n(?:user )?(?:question|query): ([^\n]+)(?:\s*answer:)?\s*$"
    ),
)


def spelt(value: Any) -> str:
    return as_text(storable(value))


def read_transcript(prompt: str) -> list[Message]:
    """A prompt that was recorded as text: lines like `user: Hi`, or else one message from the user."""
    if not SPEAKER.match(prompt):
        return [Message("user", prompt)]
    _, *pieces = SPEAKER.split(prompt)
    messages: list[Message] = []
    for speaker, text in zip(pieces[::2], pieces[1::2], strict=True):
        role, text = ROLES[speaker.lower()], text.removesuffix("\n")
        if role == "tool":
            messages.append(Message(role, results=[Call("", result=text)]))
        else:  # Around a tool call, the whole conversation may be printed once more as a single line.
            messages += (text.startswith("[{'") and read_chat(text).messages) or [Message(role, text)]
    return messages


def unframed(prompt: str) -> str:
    """What the user asked, out of a prompt in a well-known frame."""
    return next((found[1].strip() for frame in FRAMES if (found := frame.match(prompt))), prompt)


def read_actions(message: Message) -> None:
    """Move the calls in a model's text to its list of calls, and cut its reasoning off a final answer."""
    text = message.text
    if message.calls or message.role != "assistant":
        return
    if "Action Input:" in text and (action := ACTION.search(text)):
        given = text[action.end() :].partition("\n" + OBSERVATION)[0]
        call = Call(action[1].strip(), args=_leading_value(given))
        message.calls, message.text = [call], text[: action.start()]
    elif "</tool_call>" in text:
        message.text, *blocks = text.split("<tool_call>")
        message.calls = [read_call(_leading_value(block.partition("</tool_call>")[0])) for block in blocks]
    elif text[:20].lstrip("`\n ").startswith(THINKING) and (final := FINAL.search(text)):
        message.text = text[final.end() :].strip()


def mark_observations(messages: list[Message]) -> None:
    """Read a prompt's text actions, and the `Observation:` messages that answer them, as calls and results."""
    for index, message in enumerate(messages):
        if message.role == "assistant":
            observed = message.text.partition("\n" + OBSERVATION)[2] if not message.calls else ""
            read_actions(message)
            if observed and message.calls:
                message.results = [Call("", result=observed.strip())]
        elif (
            index and message.text.startswith((OBSERVATION, "<tool_response>")) and messages[index - 1].role != "system"
        ):
            text = message.text.removeprefix(OBSERVATION).removeprefix("<tool_response>")
            message.results, message.text = [Call("", result=text.removesuffix("</tool_response>").strip())], ""


def _leading_value(text: str) -> Any:
    text = text.strip().strip("`").removeprefix("json").strip()
    try:
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith("{") else decoded(text)
    except (ValueError, RecursionError):
        return decoded(text)
