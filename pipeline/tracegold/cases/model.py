"""A case: an input, and what must be true of the answer."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.records import Authored, ToolCall, Turn
from tracegold.util import jsontext

DEFAULT_TOOL_BUDGET = 12
ASKED = {"input", "history", "tools", "tool_results", "replay", "max_steps", "roles"}
UNHASHED = {"id", "tags", "note", "source", "meta", "critical", "known_failing", "known_failing_checks"}
NOT_FREE_CHECKS = {*ASKED, *UNHASHED, "in_order", "weights", "rubric", "expected"}
NOT_A_TOOL_NAME = re.compile(r"^\[|[|;^$\\]|\(\)$|[_-]\.[*+]")  # A list as text, a regex or a call.


def _not_blank(text: str) -> str:
    if not text.strip().strip("\u00ad\u200b\u2060\ufeff"):
        raise ValueError("is blank, so it checks nothing. Fill it in or remove it")
    return text


def _one_tool(name: str) -> str:
    if "," in name:
        raise ValueError('a tool has no comma in its name. Write several as a list, like ["a", "b"]')
    return name


def _reference(value: Any) -> Any:
    return _not_blank(value) if isinstance(value, str) else value


def _pattern(text: str) -> str:
    from tracegold.cases.patterns import require_falsifiable

    return require_falsifiable(text)


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    from tracegold.cases.patterns import require_valid_schema

    return require_valid_schema(schema)


def _name_as_object(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _number_as_text(value: Any) -> Any:
    """Convert a number to text, since YAML reads `id: 7` as a number."""
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _no_is_none(value: Any) -> Any:
    """A spreadsheet's FALSE, or its like, is no reason."""
    return None if str(value).strip().lower() in ("false", "no", "n", "0", "none", "null", "n/a", "-") else value


Text = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_not_blank)]
Name = Annotated[Text, AfterValidator(str.strip)]
Pattern = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_pattern)]
ToolName = Annotated[Name, AfterValidator(_one_tool)]
Schema = Annotated[dict[str, Any], AfterValidator(_schema)]
ONE_OR_MANY = BeforeValidator(listed, json_schema_input_type=str | list[str])
Texts = Annotated[list[Text], ONE_OR_MANY]
Names = Annotated[list[Name], ONE_OR_MANY]
ToolNames = Annotated[list[ToolName], ONE_OR_MANY]
Patterns = Annotated[list[Pattern], ONE_OR_MANY]


class ExpectedCall(Authored):
    """A tool call that must happen."""

    name: ToolName
    args: dict[str, Any] = Field({}, description="A subset of the arguments.")
    args_match: dict[str, Pattern] | Pattern | None = Field(
        None, description="A regex for any argument's value or their JSON, or one for each named argument."
    )
    without: Names = Field([], description="Arguments that the call leaves out, or gives as null, false, 0 or empty.")
    at_most: int | None = Field(None, ge=1, strict=True, description="How many calls may fit this entry.")

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        for name in self.without:
            if self.args.get(name):
                raise ValueError(f"{name} is in args and in without, so the case cannot pass. Remove one")
        return self

    @property
    def checks_args(self) -> bool:
        return bool(self.args or self.args_match or self.without)


class Tool(Authored):
    """A tool that the built-in loop offers the model."""

    name: Text
    description: str = ""
    parameters: Schema | None = Field(None, description="JSON Schema of the arguments.")


class Role(Authored):
    """One of several prompts that take turns in the built-in loop."""

    name: Text
    prompt: Text


Calls = Annotated[
    list[Annotated[ExpectedCall, BeforeValidator(_name_as_object)]],
    BeforeValidator(listed, json_schema_input_type=str | ExpectedCall | list[str | ExpectedCall]),
]
Tools = Annotated[
    list[Annotated[Tool, BeforeValidator(_name_as_object)]],
    BeforeValidator(listed, json_schema_input_type=str | Tool | list[str | Tool]),
]


Sources = Annotated[StrictBool | Texts, AfterValidator(lambda sources: sources or False)]


class HistoryTurn(Turn):
    """An earlier turn. A user's may carry free checks, as a case does, of the agent's reply to it."""

    must_call: Calls = []
    in_order: bool = False
    must_not_call: ToolNames = []
    max_tool_calls: int | None = Field(None, ge=0, strict=True)
    must_include: Texts = []
    must_include_any: Texts = []
    must_not_include: Texts = []
    must_match: Patterns = []
    equals: Any = None
    json_schema: Schema | None = None
    must_cite: Sources = False
    max_seconds: float | None = Field(None, gt=0)

    @property
    def checks(self) -> dict[str, Any]:
        """The turn's checks, as the fields of a case."""
        return self.model_dump(mode="json", exclude={"role", "content"}, exclude_defaults=True)

    @model_validator(mode="after")
    def _only_the_user_is_answered(self) -> Self:
        if self.role != "user" and self.checks:
            raise ValueError("only a user's turn can have checks. Move them to the turn that this one answers")
        return self


class Case(Authored):
    """One input for the agent, and what must be true of its answer."""

    id: Text = Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$", description="Unique, and never changes.")
    tags: Names = Field([], description="`run --set TAG` picks by these.")
    input: Any = Field(description="What the user says: text or any JSON.")
    history: list[HistoryTurn] = Field([], description="Earlier turns, as `{role, content}`. A user's may add checks.")
    must_call: Calls = Field([], description="Tool names, or `{name, args, args_match, without, at_most}`.")
    in_order: bool = Field(False, description="The calls in `must_call` must come in that order.")
    must_not_call: ToolNames = Field([], description="Tools that no turn may call. `delete_*` is a glob.")
    max_tool_calls: int | None = Field(
        None,
        ge=0,
        strict=True,
        description="The budget; 0 for no tool. Default: 12, or one for each of `tool_results` if that is more.",
    )
    must_include: Texts = Field([], description="Phrases that must all appear, however they are formatted.")
    must_include_any: Texts = Field([], description="Phrases of which at least one must appear.")
    must_not_include: Texts = Field([], description="Phrases that must not appear.")
    must_match: Patterns = Field([], description="Regexes, each found somewhere in the reply.")
    equals: Any = Field(None, description="The exact reply, surrounding white space aside; or the JSON value it holds.")
    json_schema: Schema | None = Field(None, description="The reply parses as JSON and fits this schema.")
    must_cite: Sources = Field(
        False, description="The reply names one of these sources; `true` takes any link, [1], file or `Source:`."
    )
    max_seconds: float | None = Field(None, gt=0, description="The slowest acceptable reply.")
    checks: Texts = Field([], description="Your own functions, by their names under `[checks]` in the config.")
    rubric: Texts = Field([], description="Criteria for the judge, one call each.")
    expected: Annotated[Any, AfterValidator(_reference)] = Field(
        None, description="A reference answer for the judge. Alone, the reply must agree with it."
    )
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(
        {}, description="Shares of `score` by field, `must_call.args` or `checks.NAME`. Default: all checks alike."
    )
    tools: Tools = Field([], description="Tools for the built-in loop: `{name, description, parameters}`.")
    tool_results: list[ToolCall] = Field([], description="`{name, args, result}`s for those tools, and for replay.")
    replay: bool = Field(False, description="Under replay, keep the agent from its own tools even with no results.")
    max_steps: int | None = Field(None, ge=1, le=200, description="Model calls that the built-in loop may make.")
    roles: list[Role] = Field([], description="`{name, prompt}`s that take turns on a shared scratchpad.")
    critical: bool | None = Field(
        None, description="Whether one failed attempt trips the gate. By default only a forbidden call does."
    )
    known_failing: Annotated[Text | None, BeforeValidator(_no_is_none)] = Field(
        None, description="Why it may fail for now without tripping the gate."
    )
    known_failing_checks: Names = Field([], description="The checks that may fail. Default: those that first did.")
    note: str | None = Field(None, description="Why the case exists.")
    source: Any = Field(None, description="Where it came from: trace id, date, stand-ins and kept values.")
    meta: Any = Field(None, description="Your own data.")

    @classmethod
    def read(cls, data: Any, place: str, toml: str = "") -> Self:
        """Validate a case that someone wrote, and refuse a check that cannot fail or cannot pass.

        A case from the history is built directly and skips these further rules, so that it always opens.
        """
        case = super().read(data, place, toml)
        try:
            case._require_sound_phrases()
            case._require_sound_tool_names()
            case._require_sound_schema()
            case._require_known_checks()
        except ValueError as error:
            raise Problem(f"{place}: {error}") from None
        for index, turn in enumerate(case.history):
            if turn.checks:
                # What the case forbids, it forbids in this turn too.
                forbidden = {"must_not_call": turn.must_not_call + case.must_not_call}
                fields = {"id": case.id, "input": turn.content} | turn.checks | forbidden
                cls.read(fields, f"{place}: history.{index}")
        return case

    def _require_sound_phrases(self) -> None:
        if not (self.must_include or self.must_include_any or self.must_not_include):
            return
        from tracegold.cases.text import Searchable, is_blank  # Its patterns take 10 ms to compile.

        for field in ("must_include", "must_include_any", "must_not_include"):
            if any(map(is_blank, getattr(self, field))):
                raise ValueError(f"{field}: a phrase has only invisible characters, so it checks nothing. Remove it")

        def is_forbidden(phrase: str) -> bool:
            text = Searchable(phrase)
            return any(banned in text for banned in self.must_not_include)

        for phrase in filter(is_forbidden, self.must_include):
            raise ValueError(
                f"must_include: {phrase!r} holds a phrase of must_not_include, so the case cannot pass. Remove one"
            )
        if self.must_include_any and all(map(is_forbidden, self.must_include_any)):
            raise ValueError("must_include_any: must_not_include forbids each, so the case cannot pass. Remove one")

    def _require_sound_tool_names(self) -> None:
        for banned in self.must_not_call:
            if NOT_A_TOOL_NAME.search(banned):
                remedy = 'Write plain names or globs, like ["refund", "delete_*"]'
                raise ValueError(f"must_not_call: {banned!r} is not a tool's name, so it cannot fail. {remedy}")
            for call in self.must_call:
                if fnmatchcase(call.name, banned):
                    raise ValueError(
                        f"must_not_call: {banned!r} covers {call.name}, so the case cannot pass. Narrow it"
                    )

    def _require_known_checks(self) -> None:
        known = {*Case.model_fields.keys() - NOT_FREE_CHECKS, "rubric", "must_call.args", "not_empty"}
        for name in self.known_failing_checks:
            if name not in known and not name.startswith("checks."):
                raise ValueError(f"known_failing_checks: there is no check {name!r}. Use: {', '.join(sorted(known))}")

    def _require_sound_schema(self) -> None:
        if self.json_schema:
            from tracegold.cases.patterns import require_effective_schema

            try:
                require_effective_schema(self.json_schema)
            except ValueError as error:
                raise ValueError(f"json_schema: {error}") from None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.input is None:
            raise ValueError("input: is null. Write what the user says")
        if not (self.stated or self.criteria or any(turn.checks for turn in self.history)):
            raise ValueError("this case has no check, so it cannot fail. Add one, such as must_call or rubric")
        both = {call.name for call in self.must_call} & set(self.must_not_call)
        if both:
            raise ValueError(f"{min(both)} is in must_call and must_not_call, so the case cannot pass. Remove one")
        if len(self.must_call) > self.tool_budget:
            raise ValueError("must_call needs more calls than max_tool_calls allows. Raise max_tool_calls")
        return self

    @model_validator(mode="after")
    def _weighs_its_own_checks(self) -> Self:
        weighable = {*self.stated, *(f"checks.{name}" for name in self.checks)}
        if self.criteria:
            weighable.add("rubric")
        if any(call.checks_args for call in self.must_call):
            weighable.add("must_call.args")
        stray = self.weights.keys() - weighable
        if stray:
            raise ValueError(f"weights: this case has no check {min(stray)!r}. Use: {', '.join(sorted(weighable))}")
        if self.weights and not any(self.weights.values()):
            raise ValueError("weights: all are 0. Give one a share")
        return self

    @cached_property
    def stated(self) -> list[str]:
        """The fields that hold this case's free checks."""
        return [name for name in self.body if name not in NOT_FREE_CHECKS]

    @property
    def criteria(self) -> list[str]:
        """The criteria that the judge grades, one call each."""
        if self.rubric or self.expected is None:
            return list(dict.fromkeys(self.rubric))
        return ["The answer agrees with the reference on every fact that the reference states."]

    @property
    def named_tools(self) -> list[tuple[str, str]]:
        """Each field that names one of the agent's tools, with that name."""
        named = []
        parts: dict[str, Case | HistoryTurn] = {f"history.{index}.": turn for index, turn in enumerate(self.history)}
        for prefix, part in (parts | {"": self}).items():
            named += [(f"{prefix}must_call", call.name) for call in part.must_call]
            named += [(f"{prefix}must_not_call", name) for name in part.must_not_call]
        return list(dict.fromkeys(named + [("tool_results", call.name) for call in self.tool_results]))

    @property
    def answers_tools(self) -> bool:
        """Whether replay answers the agent's tool calls from this case. If not, the agent runs its own tools."""
        return self.replay or bool(self.tool_results)

    @property
    def tool_budget(self) -> int:
        return max(DEFAULT_TOOL_BUDGET, len(self.tool_results)) if self.max_tool_calls is None else self.max_tool_calls

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The whole conversation, ending with the input."""
        earlier = [turn.model_dump(include={"role", "content"}) for turn in self.history]
        return [*earlier, {"role": "user", "content": self.input}]

    @cached_property
    def turn_cases(self) -> dict[int, "Case"]:
        """The user's earlier turns that have checks, each as a case, by its number among the user's turns from 1."""
        asked = [turn for turn in self.history if turn.role == "user"]
        return {
            number: Case(id=self.id, input=turn.content, **turn.checks)
            for number, turn in enumerate(asked, 1)
            if turn.checks
        }

    @cached_property
    def body(self) -> dict[str, Any]:
        """The input and the checks in canonical form. Defaults are left out, so a new field changes no hash."""
        return self.model_dump(mode="json", exclude=UNHASHED, exclude_defaults=True)

    @cached_property
    def hash(self) -> str:
        return jsontext.digest(self.body)

    def asks_the_same(self, other: "Case") -> bool:
        """Whether both cases send the agent the same request, so that one's answer can be graded by the other."""
        same_fields = all(self.body.get(name) == other.body.get(name) for name in ASKED - {"history"})
        return same_fields and self.messages == other.messages

    def to_json(self) -> dict[str, Any]:
        """Return the case in its shortest form, for a case file."""
        data = self.model_dump(mode="json", exclude_defaults=True)
        for part in [data, *data.get("history", [])]:
            if "must_call" in part:
                part["must_call"] = [call if len(call) > 1 else call["name"] for call in part["must_call"]]
        if len(self.rubric) == 1:
            data["rubric"] = self.rubric[0]
        return data
