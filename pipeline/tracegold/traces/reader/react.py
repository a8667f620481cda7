"""Reads the tool calls and final answers that a model writes into its text, as ReAct prompts ask it to."""

import json
import re
from typing import Any

from tracegold.llm.messages.shapes import ROLES, Call, Message, read_call, read_chat
from tracegold.llm.messages.values import decoded, storable
from tracegold.util.jsontext import as_text

ACTION = re.compile(r"^Action: *`?([^\n`]{1,100})`?\s{1,9}Action Input:\s*", re.MULTILINE)
FINAL = re.compile(r"^(?:Final )?Answer: *", re.MULTILINE)
REMINDER = re.compile(r"^Action Input: [^{]", re.MULTILINE)  # A result may end with how to write the next reply.
SPEAKER = re.compile(r"^(system|developer|user|human|assistant|ai|tool): ", re.IGNORECASE | re.MULTILINE | re.ASCII)
SECTION = re.compile(r"^\[\[ ## (\w+) ## \]\]", re.MULTILINE)
ASIDES = ("reasoning", "next_thought", "completed")
THINKING = ("Thought:", "Final Answer:", "I now ")
LISTED = "Calling tools:\n"
NEW_TASK = "New task:\n"
RELAYED = "For context:"  # What another agent did, told to this one under the role of the user.
OBSERVATION = "Observation:"
# The frames that a framework or a retrieval prompt puts around what the user asked.
FRAMES = (
    re.compile(r"\s*Current Task: (.+?)(?:\n\nThis is the expected? criteria|$)", re.DOTALL),
    re.compile(r"\[\[ ## (?:question|query|message|user_\w+) ## \]\]\n(.+?)\n\n(?:\[\[ ## |Respond with)", re.DOTALL),
    re.compile(f"{NEW_TASK}(.+)", re.DOTALL),
    re.compile(
        r"(?is)(?=.{0,300}?\b(?:context|documents?)\b).*\n(?:user )?(?:question|query): ([^\n]+)(?:\s*answer:)?\s*$"
    ),
)


def payload_text(value: Any) -> str:
    return as_text(storable(value))


def read_transcript(prompt: str) -> list[Message]:
    """A prompt that was recorded as text: lines like `user: Hi`, or else one message from the user."""
    if not SPEAKER.match(prompt):
        return [Message("user", prompt)]
    _, *pieces = SPEAKER.split(prompt)
    messages: list[Message] = []
    for speaker, text in zip(pieces[::2], pieces[1::2], strict=True):
        role = ROLES[speaker.lower()]
        text = text.removesuffix("\n")
        if role == "tool":
            messages.append(Message(role, results=[Call("", result=text)]))
        else:  # Around a tool call, the whole conversation may be printed once more as a single line.
            printed = read_chat(text).messages if text.startswith("[{'") else []
            messages += printed or [Message(role, text)]
    return messages


def unframed(prompt: str) -> str:
    """What the user asked, out of a prompt in a well-known frame."""
    for frame in FRAMES:
        if found := frame.match(prompt):
            return found[1].strip()
    return prompt


def read_actions(message: Message) -> None:
    """Move the calls in a model's text to its list of calls, and cut its reasoning off a final answer."""
    text = message.text
    if message.calls or message.role != "assistant":
        return
    if "Action Input:" in text and (action := ACTION.search(text)):
        given = text[action.end() :].partition("\n" + OBSERVATION)[0]
        message.calls = [Call(action[1].strip(), args=_leading_value(given))]
        message.text = text[: action.start()]
    elif text.startswith(LISTED) and isinstance(listed := decoded(text.removeprefix(LISTED)), list):
        # A call with text for its arguments is the running of a model's own code, which may call tools in turn.
        message.calls = [call for call in map(read_call, listed) if isinstance(call.args, dict)]
        message.text = ""
    elif SECTION.match(text):
        _read_sections(message)
    elif "</tool_call>" in text:
        message.text, *blocks = text.split("<tool_call>")
        message.calls = [read_call(_leading_value(block.partition("</tool_call>")[0])) for block in blocks]
    elif text[:20].lstrip("`\n ").startswith(THINKING) and (final := FINAL.search(text)):
        message.text = text[final.end() :].strip()


def _read_sections(message: Message) -> None:
    """Read the calls or the answer from a reply whose parts have headings such as `[[ ## answer ## ]]`."""
    _, *pieces = SECTION.split(message.text)
    parts = {name: text.strip() for name, text in zip(pieces[::2], pieces[1::2], strict=True) if name not in ASIDES}
    if name := parts.get("next_tool_name"):
        message.calls = [read_call({"name": name, "args": parts.get("next_tool_args")})]
        message.text = ""
    elif isinstance(listed := decoded(parts.get("tool_calls")), dict):
        message.calls = read_chat({**listed, "role": "assistant", "content": ""}).messages[0].calls
        message.text = ""
    elif len(parts) == 1:
        (message.text,) = parts.values()


def mark_observations(messages: list[Message]) -> None:
    """Read a prompt's text actions, and the `Observation:` messages that answer them, as calls and results."""
    for index, message in enumerate(messages):
        if message.role == "assistant":
            observed = message.text.partition("\n" + OBSERVATION)[2] if not message.calls else ""
            final = FINAL.search(observed)
            if final and not REMINDER.search(observed):  # A whole turn, remembered.
                message.text = observed[final.end() :].strip()
                continue
            read_actions(message)
            if observed and message.calls:
                message.results = [Call("", result=observed.strip())]
        elif (
            index and message.text.startswith((OBSERVATION, "<tool_response>")) and messages[index - 1].role != "system"
        ):
            text = message.text.removeprefix(OBSERVATION).removeprefix("<tool_response>")
            message.results = [Call("", result=text.removesuffix("</tool_response>").strip())]
            message.text = ""


def _leading_value(text: str) -> Any:
    """The value that a text starts with, whatever follows it."""
    text = text.strip().strip("`").removeprefix("json").strip()
    try:
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith("{") else decoded(text)
    except (ValueError, RecursionError):
        return decoded(text)
