"""The nested layouts of other tools, as tables from a path in a row to a field of a case.

Flat layouts, such as those of deepeval, ragas and Inspect, need only the synonyms in `names.py`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.importing import headings
from tracegold.importing.names import ColumnMap, Unmatched, field_of, plain
from tracegold.importing.values import Cell, Fields, calls, is_blank, structured
from tracegold.llm.messages.shapes import read_chat

REFUSE = "refuse"  # A check with no counterpart, unless it is switched off.
KEEP = "keep"  # Under `meta`, with a warning.
DROP = "drop"  # The other tool's bookkeeping.
# What goes to a model beside the conversation, and is the agent's own to send.
MODEL_SETTINGS = {"system", "instructions", "tools", "tool_choice", "toolChoice", "functions", "model", "temperature"}
Target = str | Callable[[Any], Fields]


class Layout(NamedTuple):
    recognises: Callable[[Fields], bool]
    paths: dict[str, Target]  # `a.*` stands for the other keys under `a`.


def said(content: Any) -> str:
    """The text of a Gemini message."""
    messages = read_chat([content | {"role": "user"}]).messages if isinstance(content, dict) else []
    return messages[0].text if messages else content


def _user_content(content: Any) -> Fields:
    parts = listed(content.get("parts") or []) if isinstance(content, dict) else []
    media = [part for part in parts if isinstance(part, dict) and not part.get("text") and any(part.values())]
    return {"input": said(content)} | ({"user_content.parts": Unmatched(media)} if media else {})


def _event_calls(events: Any) -> Fields:
    contents = [event["content"] for event in listed(events) if isinstance(event, dict) and event.get("content")]
    made = [call for message in read_chat(contents).messages for call in message.calls]
    return {"trajectory": [{"name": call.name, "args": call.args} for call in made]}


def _adk_rubrics(rubrics: Any) -> Fields:
    texts = [value for path, value in _leaves(rubrics) if plain(path) == "textproperty"]
    return {"rubric": texts} if texts or not rubrics else {"rubrics": Unmatched(rubrics)}


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in _children(value):
            yield from _leaves(item, name)
    else:
        yield key, value


def _children(value: Fields | list[Any]) -> list[tuple[str, Any]]:
    return [(str(key), item) for key, item in (value.items() if isinstance(value, dict) else enumerate(value))]


def _sequence(names: Any) -> Fields:
    return {"tool_sequence": calls(names)} if names else {}


def seconds(milliseconds: Any) -> Fields:
    try:
        return {} if is_blank(milliseconds) else {"max_seconds": float(milliseconds) / 1000}
    except (TypeError, ValueError):
        raise Problem("its latency is not a number of milliseconds. Write one like 5000.") from None


def _request(value: Any) -> Fields:
    """An input that was copied from a trace, without the settings if it was a request to a model."""
    if isinstance(value, dict) and value.keys() - MODEL_SETTINGS in ({"messages"}, {"prompt"}):
        return {"input": {key: item for key, item in value.items() if key not in MODEL_SETTINGS}}
    return {"input": value}


def _reply(value: Any) -> Fields:
    """A reference that was copied from a trace: text, or a model's message with the calls that it made."""
    is_message = isinstance(value, dict | list) and any(key in ("role", "type") for key, _ in _leaves(value))
    last = (read_chat(value).messages if is_message else [])[-1:]
    if not last or last[0].role != "assistant":
        return {"expected": value}
    made = [{"name": call.name, "args": call.args} for call in last[0].calls]
    return {"expected": last[0].text, "must_call": made}


def _decoded(value: Any) -> Any:
    decoded = structured(value) if isinstance(value, Cell) else value
    return decoded if isinstance(decoded, str | dict | list) else value


def _has(row: Fields, *keys: str) -> bool:
    return set(map(plain, keys)) <= set(map(plain, row))


def _holds_checks(value: Any) -> bool:
    """Whether an expected value is a block of checks, and not a reference answer that happens to be JSON."""
    if not isinstance(value, dict):
        return False
    inner = value.get("output")
    keys = [*value, *(inner if isinstance(inner, dict) else ())]
    return any(plain(key) in CHECK_KEYS or (field_of(key) or "").startswith(CHECK_FIELDS) for key in keys)


CHECK_KEYS = ("tools", "toolsequence", "contains", "notcontains", "regexpatterns", "jsonschema")
CHECK_FIELDS = ("must_", "expected_tool", "trajectory", "rubric")
ADK = Layout(
    lambda row: _has(row, "user_content") or _has(row, "conversation_scenario"),
    {
        "user_content": _user_content,
        "final_response": lambda content: {"expected": said(content)},
        "intermediate_data.tool_uses": "trajectory",
        "intermediate_data.invocation_events": _event_calls,
        "intermediate_data.*": DROP,
        "rubrics": _adk_rubrics,
        "session_input.state": KEEP,
        "session_input.events": REFUSE,
        "session_input.*": DROP,
        "final_session_state": REFUSE,
        "conversation_scenario": REFUSE,
        **dict.fromkeys(["invocation_id", "creation_timestamp", "app_details"], DROP),
    },
)
EVALVIEW = Layout(
    lambda row: _holds_checks(row.get("expected")) or (_has(row, "name", "expected") and _has(row, "thresholds")),
    {
        "name": "name",
        "input.query": "input",
        "input.context.conversation_history": "history",
        "expected.tools": "must_call",
        "expected.tool_sequence": _sequence,
        "expected.sequence": _sequence,
        "expected.contains": "must_include",
        "expected.not_contains": "must_not_include",
        "expected.output.contains": "must_include",
        "expected.output.not_contains": "must_not_include",
        "expected.output.json_schema": "json_schema",
        "expected.output.regex_patterns": lambda found: {
            "must_match": [f"(?is){each}" for each in listed(found or [])]
        },
        "expected.output.*": REFUSE,
        "expected.*": REFUSE,
        "thresholds.max_latency": seconds,
        "thresholds.max_cost": REFUSE,
        "thresholds.*": KEEP,  # How its score is blended. Here a case passes only if every check does.
        "checks.*": REFUSE,
        "tools": KEEP,
    },
)
LANGFUSE = Layout(
    lambda row: "expectedOutput" in row and "status" in row,
    {
        "input": lambda value: _request(_decoded(value)),
        "expectedOutput": lambda value: _reply(_decoded(value)),
        **dict.fromkeys(["status", "projectId", "datasetId", "datasetName", "createdAt", "updatedAt"], DROP),
        **dict.fromkeys(["sourceTraceId", "sourceObservationId", "htmlSourcePath"], DROP),
    },
)
LANGSMITH = Layout(
    lambda row: isinstance(row.get("inputs"), dict) and "input" not in row and "expected" not in row,
    {
        **dict.fromkeys(["outputs.answer", "outputs.output", "outputs.response", "outputs.result"], "expected"),
        "outputs.messages": _reply,
        "outputs.trajectory": REFUSE,  # Tools or a graph's nodes, compared as the team's own evaluator chooses.
        **dict.fromkeys(["dataset_id", "created_at", "modified_at", "source_run_id", "attachment_urls"], DROP),
    },
)
LAYOUTS = [
    Layout(layout.recognises, {plain(path): target for path, target in layout.paths.items()})
    for layout in (ADK, EVALVIEW, LANGFUSE, LANGSMITH)
]


class RowValue(NamedTuple):
    """One value of a row."""

    path: str
    value: Any
    target: Target | None  # None: no table has it.
    mapped: bool = False  # By the user.
    guessed: bool = False  # From the words of its key.


def entries(row: Fields, columns: ColumnMap) -> Iterator[RowValue]:
    """Each value of a row, with where `--map`, the row's layout or its name sends it."""
    paths = next((layout.paths for layout in LAYOUTS if layout.recognises(row)), {})

    def walk(path: str, key: str, value: Any, otherwise: Target | None) -> Iterator[RowValue]:
        if mapped := columns.get(path):
            yield RowValue(path, value.value if isinstance(value, Unmatched) else value, mapped, mapped=True)
            return
        if isinstance(value, Unmatched):
            yield RowValue(path, value, REFUSE)
            return
        if columns.reaches_into(path):
            value = _decoded(value)
        prefix = f"{plain(path)}."
        is_opened = isinstance(value, dict) and any(known.startswith(prefix) for known in paths)
        if is_opened or (isinstance(value, dict | list) and columns.reaches_into(path)):
            for name, item in _children(value):
                yield from walk(f"{path}.{name}", name, item, paths.get(f"{prefix}*", otherwise))
        elif plain(path) in paths:
            yield RowValue(path, value, paths[plain(path)])
        else:
            own = field_of(key) or _guess(key, value)
            # Inside another value, a key counts only if it names a check: `metadata.id` is not the case's id.
            if path != key and not (own and own.startswith((*CHECK_FIELDS, "expected")) and otherwise != DROP):
                own = None
            yield RowValue(path, value, own or otherwise, guessed=bool(own) and not field_of(key))

    for key, value in row.items():
        yield from walk(str(key), str(key), value, None)


def _guess(key: str, value: Any) -> str | None:
    """The field that a key's words name, if the value is of the right type for it."""
    name = headings.guess(key)
    items = [value] if name in ("input", "expected") else listed(value)
    is_text = all(isinstance(item, str | int | float | None) and not isinstance(item, bool) for item in items)
    return name if is_text or name == "expected_tool" else None


def turns(row: Any) -> list[Any]:
    """One row for each turn of an ADK or EvalView conversation, with the turns before it as its history."""
    if not isinstance(row, dict):
        return [row]
    key = next((key for key in ("conversation", "data", "turns") if _is_conversation(row.get(key))), None)
    if not key:
        return [row]
    shared = {name: value for name, value in row.items() if name != key}
    name_key = next((name for name in shared if field_of(name) == "id"), "name")
    name = shared.pop(name_key, None)
    if key == "turns":
        shared.pop("input", None)
        if not is_blank(shared.get("expected")):  # It is about all the turns together.
            shared["conversation.expected"] = Unmatched(shared["expected"])
        shared.pop("expected", None)
    history: list[Fields] = []
    rows = []
    for number, turn in enumerate(row[key], 1):
        own: Fields = {"history": history.copy()}
        if name is not None:
            own["id"] = name if number == 1 else f"{name}-turn-{number}"
        if isinstance(shared.get("rubrics"), list):
            own["rubrics"] = [*shared["rubrics"], *listed(turn.get("rubrics") or [])]
        if key != "turns" or turn.get("expected"):
            rows.append(shared | turn | own)
        for role, keys in SPEAKERS.items():
            texts = [said(value) for path, value in turn.items() if plain(path) in keys]
            history += [{"role": role, "content": text} for text in texts if not is_blank(text)]
    return rows or [row]


SPEAKERS = {"user": ("usercontent", "query"), "assistant": ("finalresponse", "reference")}


def _is_conversation(value: Any) -> bool:
    if not (value and isinstance(value, list)):
        return False
    return all(isinstance(turn, dict) and (_has(turn, "user_content") or "query" in turn) for turn in value)
