"""Makes a case fit to commit, for `promote` and `import` alike."""

import re
from collections.abc import Sequence
from typing import Any

from tracegold.cases.model import NOT_FREE_CHECKS, Case
from tracegold.cases.text import fold
from tracegold.config import listed
from tracegold.errors import Problem, Refused
from tracegold.project import Project
from tracegold.redact import Redactor, Replacement, leaks
from tracegold.redact.known import KnownValue
from tracegold.redact.scan import PROVENANCE
from tracegold.util import jsontext

MAY_BE_SUBJECT = (
    "a replaced name is in no identity field and no tool call, so it may be the subject of the question. "
    "If it is, spare it with --keep."
)
SHORTEST_PART = 4  # A shorter phrase is in a value by chance.
LABELS = ("id", "tags")
LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqstvz")  # Hex would look like somebody's id.
CHECK_FIELDS = [name for name in Case.model_fields if name not in NOT_FREE_CHECKS or name in ("rubric", "expected")]


def given(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that hold something. A budget of 0 does."""
    return {name: value for name, value in fields.items() if value not in (None, [], ())}


def checks_in(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that grade an answer, the rubric among them."""
    return {name: value for name, value in given(fields).items() if name in CHECK_FIELDS}


def made_up_id(stem: str, seed: Any, length: int) -> str:
    """An id from a stem and a hash. Ids go to chat and CI, so the stem must hold none of the user's words."""
    return f"{stem}-{jsontext.digest(seed, length).translate(LETTERS)}"


def name_hash(file_name: str) -> str:
    """Lets the hook know a file whose name was redacted. It is too short to confirm a guess at that name."""
    return made_up_id("file", file_name, 3)


def label(found: Replacement) -> str:
    """What to call a replaced value on screen, such as "order id" or "email"."""
    return (found.field if found.kind == "id" and found.field else found.kind).replace("_", " ")


def vouched(source: Any) -> list[str]:
    """The stand-ins and kept values that a case's `source` lists."""
    return [str(text) for key in PROVENANCE if isinstance(source, dict) for text in listed(source.get(key, []))]


def own_labels(project: Project, fields: dict[str, Any], data: Any) -> list[str]:
    """Find the parts of a case's id and tags that only look like a customer's id, as TC-0001: `data` lacks them."""

    def found(value: Any) -> list[KnownValue]:
        return [each for _, each in Redactor(project, mask=True).found(value)]

    def is_customers(suspect: str) -> bool:
        parts = re.findall(r"\d{3,}", suspect) or re.findall(r"\b\w*\d\w*", suspect.casefold())
        return not parts or any(
            # A short number may be there by chance, as a year or a price.
            _holds(jsontext.dumps(data), part) and (len(part) > 4 or any(_holds(v.text, part) for v in found(data)))
            for part in parts
        )

    labels = {name: fields[name] for name in LABELS if name in fields}
    return [value.text for value in found(labels) if value.kind == "id" and not is_customers(value.text)]


def _holds(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<!\d){part}(?!\d)", text.casefold()))


def require_no_fragment(
    case: Case, replaced: Sequence[Replacement], also_forbidden: Sequence[str] = (), redacted: Any = None
) -> None:
    """Refuse a case that forbids a part of a replaced value, or wants a part of a secret: git would get that part.

    A phrase that the question or the `redacted` texts still hold is in the value by chance.
    """
    said = fold(jsontext.dumps([case.input, [turn.content for turn in case.history], redacted]))
    checked = [case, *case.turn_cases.values()]
    forbidden = [*also_forbidden, *(text for each in checked for text in each.must_not_include)]
    wanted = [text for each in checked for text in [*each.must_include, *each.must_include_any]]
    secrets = [found for found in replaced if found.kind == "secret"]
    for phrases, values, verb, result in [(forbidden, replaced, "forbid", "fail"), (wanted, secrets, "want", "pass")]:
        parts = [part for part in map(fold, phrases) if len(part) >= SHORTEST_PART and part not in said]
        if found := next((value for value in values for part in parts if part in fold(value.original)), None):
            raise Problem(
                f"it {verb}s a part of the {label(found)} that is replaced, so that check could not {result}. "
                "Give the whole value or, if it is made up, spare it with --keep VALUE."
            )


def redacted_case(
    project: Project, redactor: Redactor, fields: dict[str, Any], source: dict[str, Any], place: str
) -> Case:
    """Build the case to commit: redact the fields once more, then refuse any leak that a fresh redactor finds."""
    record = Case.read(redactor.apply(project.scrub(fields)), place).to_json() | {"source": source}
    record["source"] = source | redactor.provenance(record)
    left = [f"{leak.kind.replace('_', ' ')} in {leak.field}" for leak in leaks(record, project)]
    if left:
        raise Refused(f"{place}: still holds {', '.join(dict.fromkeys(left))}. Edit that out, or spare it with --keep.")
    return Case.read(record, place)
