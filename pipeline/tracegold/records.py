"""The records that pass between the stages: a trace holds an answer, and an answer earns checks and verdicts."""

import re
from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema

from tracegold.errors import Problem
from tracegold.util.jsontext import as_text, map_text

Status = Literal["pass", "fail", "error"]

# Every trace id and session that we send an agent starts with this, so an export on any machine knows eval traffic.
EVAL_TRACE_PREFIX = "7e57901d"
EVAL_ENVIRONMENT = "tracegold"  # In Langfuse, so that eval traffic stays out of production's figures.
CORRECTION = "CORRECTION"  # The data type of a score that holds a corrected output.
COMMENT = "COMMENT"  # The data type that we give a comment, which is kept among the scores.
ANNOTATION = "ANNOTATION"  # The source of a reviewer's score.
UNION_FORM = re.compile(r"\[|^(str|int|bool)$")  # How pydantic names one in a fault's path.
REASONING_TAG = re.compile(r"[<\[◁](/?)(think|thinking|thought|reasoning|seed:think)[>\]▷]", re.IGNORECASE)


def without_reasoning(text: str) -> str:
    """Remove a model's reasoning blocks, such as `<think>...</think>`. A tag in backticks is only being quoted."""
    kept: list[str] = []
    start = 0
    opening = None
    for tag in REASONING_TAG.finditer(text):
        closes = bool(tag[1])
        if opening:
            if closes and tag[2].lower() == opening[2].lower():
                kept.append(text[start : opening.start()])
                start = tag.end()
                opening = None
        elif text.endswith("`", 0, tag.start()):
            continue
        elif not closes:
            opening = tag
        elif not start:  # The chat template opened the block, so the reply has only its end.
            start = tag.end()
    rest = text[start:]
    if opening and opening[0].startswith("<") and not text[start : opening.start()].rpartition("\n")[2].strip():
        rest = text[start : opening.start()]  # A block that starts a line and never ends was cut off.
    return text if len(rest) == len(text) else "".join([*kept, rest]).strip()


class Record(BaseModel):
    # Validators are built on first use, so a command pays only for the records that it touches.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Authored(Record):
    """A record that people write by hand, where a misspelt key must not go unnoticed."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := data.keys() - cls.model_fields.keys()):
            key = str(min(unknown, key=str))
            close = get_close_matches(key.lower(), cls.model_fields, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The keys are: {', '.join(cls.model_fields)}"
            raise ValueError(f"unknown key {key!r}. {hint}")
        return data

    @classmethod
    def read(cls, data: Any, place: str, toml: str = "") -> Self:
        """Validate, or raise a Problem that names the place (with its line in `toml`) and the field."""
        if not isinstance(data, dict):
            raise Problem(f'{place}: expected an object of keys and values, like {{"key": "value"}}')
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # A value that fits no form of a union has one fault for each. Ours say most, then the deepest.
            faults = error.errors()
            alike = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
            first = max(alike, key=lambda fault: (fault["type"] == "value_error", len(fault["loc"])))
            path = [str(key) for key in first["loc"] if not UNION_FORM.search(str(key))]
            message = "missing. Add it" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
            place += _line(toml, [*path, *re.findall(r"^unknown key '(.*?)'", message)])
            raise Problem(": ".join(filter(None, [place, ".".join(path), message]))) from None


def _line(toml: str, keys: list[str]) -> str:
    """`:LINE` for the deepest of these nested keys that can be found, since tomllib keeps no positions."""
    lines, at = [line.partition("#")[0] for line in toml.split("\n")], None
    for key in keys:
        names = re.compile(rf"\b{re.escape(key)}\s*[=.\]]")
        at = next((n for n in range(at or 0, len(lines)) if names.search(lines[n])), at)
    return "" if at is None else f":{at + 1}"


class Turn(Authored):
    role: Literal["system", "user", "assistant", "tool"]
    content: Any


class ToolCall(Record):
    name: str
    args: Any = {}
    result: Any = None
    # The case had no result for it, so `result` is the error that the agent was given.
    missed: SkipJsonSchema[bool] = Field(False, exclude_if=lambda missed: not missed)
    # The reply says that the agent's framework refused the call, so it reached no tool. This is never stored.
    rejected: SkipJsonSchema[bool] = Field(False, exclude=True)


class AnswerTurn(Record):
    """One turn of a conversation as it went: what the user said, and what the agent then did and said."""

    input: Any = None
    output: Any = None
    tool_calls: list[ToolCall] | None = None
    seconds: float | None = None

    def as_answer(self) -> "Answer":
        return Answer(output=self.output, tool_calls=self.tool_calls, seconds=self.seconds)


class Usage(Record):
    """What one of the agent's model calls used. With nothing set, it stands for work that nobody counted."""

    model: str | None = None
    input_tokens: int | None = None  # Including those read from the cache and written to it.
    output_tokens: int | None = None  # Including reasoning.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # Those of `cache_write_tokens` that are kept for an hour, which costs more.
    cost: float | None = None  # USD
    is_total: bool = False  # It may add up several calls.

    @property
    def is_known(self) -> bool:
        return not (self.input_tokens is None and self.output_tokens is None and self.cost is None)

    @property
    def needs_price(self) -> bool:
        return self.cost is None and self.input_tokens is not None and self.output_tokens is not None


class Answer(Record):
    """What an agent said and did, live or as a trace recorded it. With `error` set, there is nothing to grade."""

    output: Any = None
    tool_calls: list[ToolCall] | None = None  # None: the agent did not say, which is not the same as no calls.
    error: str | None = None
    model: str | None = None
    git_sha: str | None = None
    versions: dict[str, str] = {}  # prompt, tools, retrieval
    trace_id: str | None = None
    seconds: float | None = None
    steps: list[dict[str, Any]] = []  # The built-in tool loop's trajectory.
    turns: list[AnswerTurn] = []  # The turns before this one, if each was sent by itself.
    # Where a reply lists messages with calls before the last human one: all of them, by turn. It is never stored.
    transcript: list[AnswerTurn] = Field([], exclude=True)
    usage: list[Usage] = []  # Over every step and turn. Empty if none of it is known.

    @property
    def all_calls(self) -> list[ToolCall]:
        """The known calls of the whole conversation, in order."""
        earlier = [call for turn in self.turns for call in turn.tool_calls or []]
        return earlier + (self.tool_calls or [])

    @property
    def visible_output(self) -> Any:
        """The output without reasoning blocks. This is what checks and judges grade."""
        return map_text(self.output, without_reasoning)

    @property
    def text(self) -> str:
        return "" if self.output is None else as_text(self.visible_output)

    @property
    def calls_as_json(self) -> list[dict[str, Any]] | None:
        if self.tool_calls is None:
            return None
        return [call.model_dump(exclude_none=True, exclude={"missed"}) for call in self.tool_calls]


class Score(Record):
    """A Langfuse score, such as a user's thumbs down."""

    name: str
    value: Any = None
    data_type: str | None = None
    source: str | None = None
    comment: str | None = None


class Trace(Record):
    """One turn of production traffic. It holds customer data until it is redacted."""

    trace_id: str
    started_at: str = ""
    name: str | None = None
    environment: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    tags: list[str] = []
    input: Any = None  # None: the trace does not hold it, or we could not tell.
    history: list[Turn] = []
    answer: Answer  # `output` is None when the trace does not hold it, or we could not tell.
    errors: list[str] = []  # Status messages of the observations that failed.
    cost: float | None = None
    scores: list[Score] = []
    doubts: list[str] = []  # What could not be read, each with the override that would settle it.


class Check(Record):
    """The outcome of one check. `name` is the case's field (`must_call.args` for a call's arguments)."""

    name: str
    status: Status
    detail: str = ""
