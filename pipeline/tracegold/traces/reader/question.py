"""Finds the user's message, and the turns before it."""

import re
from itertools import islice, pairwise
from typing import Any

from tracegold.llm.messages.shapes import Message, read_chat
from tracegold.llm.messages.values import first, revived, word
from tracegold.traces.reader import fields
from tracegold.traces.reader.calls import submitted
from tracegold.traces.reader.fields import TextField, by_name, is_name, is_prose, last_asked, text_fields
from tracegold.traces.reader.react import NEW_TASK, RELAYED, mark_observations, unframed
from tracegold.traces.reader.roles import MOST_COMPARED, SpanRoles
from tracegold.traces.reader.spans import Span

HISTORY = ("history", "chat_history", "chatHistory", "message_history", "conversation_history", "conversation")
ASKER = ("user", "human", "question", "query", "input")
ANSWERER = ("assistant", "ai", "bot", "answer", "response", "output")
RETRIEVES = re.compile(r"(?i)retriev|search")


def find_question(roles: SpanRoles) -> TextField | None:
    """What the outermost span was given, or else what the first model was asked. None where that cannot be told."""
    prompted = [span for span in roles.speakers[:MOST_COMPARED] if span.row.get("input")]
    opening = next((span for span in prompted if span.prompt.messages), None)
    asked = last_asked(opening.prompt.messages) if opening else ""
    for span in opening.lineage()[:MOST_COMPARED] if opening else roles.enclosing:
        if opening and span.input == opening.input:  # The model itself, or a copy of its prompt.
            break
        found = text_fields(span.input, "user")
        found = [field for field in found if not _is_template_name(field, asked)] or found
        if field := _question_among(found, asked, prompted):
            if opening and _is_transcript(field.text, opening.prompt.messages):
                return TextField((), "", asked, opening.prompt.messages)
            return field if span.parent is None or field.text != asked else _out_of_template(field, roles)
        if sum(is_prose(field.text) and (not asked or field.text in asked) for field in found) > 1:
            return None  # The prompt was put together from several fields.
    if opening and not opening.offered_tools:  # A classifier may come first, and quote the message that the agent gets.
        later = (last_asked(span.prompt.messages) for span in prompted)
        asked = min((text for text in later if text and text in asked), key=len, default=asked)
    return _out_of_template(TextField((), "", asked, []), roles) if asked else None


def _is_template_name(field: TextField, asked: str) -> bool:
    """Whether this is a name that a template holds beside the message."""
    is_named = by_name([field], fields.QUESTION + fields.MAYBE_QUESTION)
    return is_name(field.text) and not (is_named or field.chat or field.name == "args" or field.text == asked)


def _is_transcript(text: str, prompt: list[Message]) -> bool:
    """Whether a text is the whole conversation, run together."""
    turns = _visible_turns(prompt[-MOST_COMPARED:])
    return any(turn.role == "assistant" for turn in turns) and all(turn.text in text for turn in turns)


def _question_among(found: list[TextField], asked: str, prompted: list[Span]) -> TextField | None:
    """Pick the user's message from the texts in a span's input. `asked` is what the first model was asked."""
    if len(found) > 1:  # A conversation that the assistant has closed is the history of a message given beside it.
        found = [field for field in found if not field.chat or field.chat[-1].role != "assistant"] or found
    if same := [field for field in found if field.text == asked]:
        named = by_name(found, fields.QUESTION) if len(found) > 1 else None
        return named if named and named.text in asked and is_prose(named.text) else same[0]
    prose = [field for field in found if is_prose(field.text)]
    quoted = [field for field in prose if field.text in asked]
    named = by_name(found, fields.QUESTION)
    if named and (is_prose(named.text) or not quoted):
        return named
    if spoken := next((field for field in found if field.chat), None):
        return spoken
    later = {last_asked(span.prompt.messages) for span in prompted}
    for candidates in ([field for field in found if field.text in later], quoted):
        if len({field.text for field in candidates}) == 1:
            return candidates[0]
    if len(found) == 1 and (found[0].text in asked or (prose and not asked) or (not found[0].path and not asked)):
        return found[0]
    if len(prose) == 1 and prose[0].name in ("", "args"):
        return prose[0]
    if quoted:
        return None
    # A message of one word looks like an id, until a prompt quotes it.
    words = [field for field in found if field.text.isalpha() and re.search(rf"\b{field.text}\b", asked)]
    if not prose and len(words) == 1 and words[0].name == "args":
        return words[0]
    return by_name(prose or words, fields.MAYBE_QUESTION)


def _out_of_template(prompt: TextField, roles: SpanRoles) -> TextField:
    """The message inside a templated prompt. One that holds a retriever's query and results was built on that query."""
    lookups = (
        span
        for span in roles.spans
        if span.type == "RETRIEVER" or (span.type != "TOOL" and RETRIEVES.search(span.name))
    )
    for span in islice(lookups, MOST_COMPARED):
        queries = [field for field in text_fields(span.input, "user") if is_prose(field.text)]
        if len(queries) == 1 and queries[0].text in prompt.text:
            rest = prompt.text.replace(queries[0].text, "")
            if any(len(text) > 20 and text[:100] in rest for text in _texts(span.output)):
                return queries[0]
    return prompt._replace(text=unframed(prompt.text))


def _texts(value: Any, depth: int = 0) -> list[str]:
    if isinstance(value, dict | list) and depth < 4:
        items = list(value.values() if isinstance(value, dict) else value)[:20]
        return [text for item in items for text in _texts(item, depth + 1)]
    return [value] if isinstance(value, str) else []


def find_history(question: TextField, roles: SpanRoles) -> list[Message]:
    """The turns before the question, as the application was given them, or else as a model was."""
    if earlier := _before(question.text, question.chat):
        return earlier
    for span in roles.enclosing[:3]:
        if chat := _listed_history(span.input, ("messages",) if not question.chat else ()):
            turns = _visible_turns(chat)
            repeated = turns and turns[-1].asks and question.text in turns[-1].text
            earlier = turns[:-1] if repeated else turns
            if earlier:
                return earlier
    for span in roles.speakers[:3] + roles.speakers[3:][-1:]:
        earlier = _before_this_trace(_before(question.text, span.prompt.messages), span, roles)
        if any(message.role == "assistant" for message in earlier):
            return earlier
        if span.prompt.tools and span.prompt.messages:
            break  # The agent itself knew of no earlier turns.
    return []


def _before_this_trace(turns: list[Message], span: Span, roles: SpanRoles) -> list[Message]:
    """A prompt's turns up to the first exchange that an earlier model call of the same trace made."""
    steps = roles.speakers[: roles.speakers.index(span)][:MOST_COMPARED]
    exchanges = {(last_asked(step.prompt.messages), step.reply_text) for step in steps}
    for index, (asked, answered) in enumerate(pairwise(turns)):
        if (asked.text, answered.text) in exchanges:
            return turns[:index]
    return turns


def has_media(question: TextField | None, roles: SpanRoles) -> bool:
    """Whether the user's message came with an image, a sound or a file."""
    chats = [question.chat if question else [], *(span.prompt.messages for span in roles.speakers[:1])]
    messages = (next((message for message in reversed(chat) if message.asks), None) for chat in chats)
    return any(message and message.has_media for message in messages)


def _listed_history(value: Any, more_keys: tuple[str, ...], depth: int = 0) -> list[Message]:
    """A history that is an argument of its own: messages, or pairs of what was asked and answered."""
    listed = revived(first(value, HISTORY + more_keys)) if isinstance(value, dict) else None
    if listed:
        listed = listed.get("messages") if isinstance(listed, dict) else listed
        if isinstance(listed, list):
            return read_chat({"messages": listed}).messages or [turn for pair in listed for turn in _pair(pair)]
    if isinstance(value, dict | list) and depth < 3:
        for inner in list(value.values() if isinstance(value, dict) else value)[:10]:
            if isinstance(inner, dict | list) and (chat := _listed_history(inner, more_keys, depth + 1)):
                return chat
    return []


def _pair(pair: Any) -> list[Message]:
    """The two messages in a pair of question and answer."""
    if isinstance(pair, dict):
        pair = [word(pair, ASKER), word(pair, ANSWERER)]
    match pair:
        case [str(asked), str(answered)] if asked and answered:
            return [Message("user", asked), Message("assistant", answered)]
    return []


def _before(question: str, chat: list[Message]) -> list[Message]:
    """The turns of a conversation that come before the question."""
    asking = [index for index, message in enumerate(chat) if message.asks and question in message.text]
    if not asking:
        return []
    index = next((index for index in reversed(asking) if chat[index].text == question), asking[-1])
    earlier = _visible_turns(chat[:index])
    if chat[index].text == NEW_TASK + question:
        # A model that is given tasks thinks aloud, and the user sees only what it hands in.
        earlier = _visible_turns([m for m in chat[:index] if m.calls or m.text.startswith(NEW_TASK)])
        answered = any(turn.role == "assistant" for turn in earlier)
        return [Message(turn.role, turn.text.removeprefix(NEW_TASK)) for turn in earlier if answered]
    template = chat[index].text.partition(question)[0][:20] if question else ""
    # Turns in the question's own template are worked examples, or at best not what anybody typed.
    return [] if template and any(message.text.startswith(template) for message in earlier) else earlier


def _visible_turns(chat: list[Message]) -> list[Message]:
    """What the user and the assistant said, also where the assistant handed it in as a final answer."""
    mark_observations(chat)
    turns = []
    for message in chat:
        answer = submitted(message.calls)
        turn = Message(message.role, answer) if isinstance(answer, str) else message
        is_visible = turn.asks or (turn.role == "assistant" and not turn.calls)
        if is_visible and turn.text and not (turn.text.startswith(RELAYED) or fields.is_placeholder(turn.text)):
            turns.append(turn)
    return turns
