"""What of a case and of an answer may be sent to Langfuse."""

from typing import Any

from tracegold.cases.admit import vouched
from tracegold.cases.model import Case
from tracegold.ops.reasons import without_facts
from tracegold.project import Project
from tracegold.records import Answer
from tracegold.redact import Redactor, leaks, sensitive
from tracegold.redact.walk import walk
from tracegold.util import jsontext

LONGEST_ANSWER = 20_000  # Characters.


def shareable(case: Case, project: Project) -> tuple[dict[str, Any], str | None]:
    """A case without its source, and with any personal value that is left in it masked. Also the first such leak."""
    data = case.to_json()
    found = [leak for leak in leaks(data, project) if leak.kind != "id"]
    data.pop("source", None)
    if found:
        data = _redactor(case, project).apply(data)
    return dict(project.scrub(data)), str(found[0]) if found else None


def _redactor(case: Case, project: Project) -> Redactor:
    """Masks all but the case's stand-ins and ids. A case written by hand names records of the test backend."""
    data = case.to_json()
    source = data.pop("source", None)
    ids = [value.text for _, value in Redactor(project, mask=True).found(data) if value.kind == "id"]
    return Redactor(project, keep=[*vouched(source), *ids], mask=True)


def masked_answer(case: Case, answer: Answer, project: Project) -> str:
    """The answer's text without personal values or sensitive facts. A case's approval does not cover its answers."""
    # A name that prose hides is plain in a tool's result, or where the customer gave it.
    around = {
        "history": [{"role": turn.role, "content": turn.content} for turn in case.history],
        "input": case.input,
        "tool_calls": [call.model_dump(include={"name", "args", "result"}) for call in answer.all_calls],
    }
    whole = project.scrub(around | {"output": answer.visible_output})
    redacted = _redactor(case, project).apply(whole)
    output = redacted["output"]
    if project.settings.redact.sensitive != "keep":
        values = sensitive.SensitiveValues(whole, redacted)
        fields = {fact.text: f"<{fact.kind.upper()}>" for fact in sensitive.facts(output) if fact.value == fact.text}
        output = walk(output, lambda item, _place: fields.get(str(item)) or _without_facts(item, values))
    text = jsontext.as_text(output)
    return text if len(text) <= LONGEST_ANSWER else f"{text[:LONGEST_ANSWER]}…"


def _without_facts(item: Any, values: sensitive.SensitiveValues) -> Any:
    text = without_facts(str(item), values)
    return item if text == str(item) else text
