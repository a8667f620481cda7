"""What other tools call a case's fields."""

from collections.abc import Iterable
from difflib import get_close_matches

from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.redact.fields import snake

SYNONYMS = {
    "id": "case_id test_id task_id",
    "input": "prompt question query user_input user_message",
    "expected": "expected_output expected_answer expected_response expected_result reference reference_answer answer "
    "ideal ground_truth",
    "must_include": "expected_substring expected_substrings",
    "expected_tool": "expected_tools",
    "rubric": "judge_rubric criteria",
    "tags": "tag",
    "note": "notes description",
    "meta": "metadata",
    "scorer": "",
}
FIELDS = {name: name for name in Case.model_fields} | {
    synonym: name for name, synonyms in SYNONYMS.items() for synonym in [name, *synonyms.split()]
}
# A `score` or a `role` column is somebody's own, however near it is to a key of ours.
CHECKED = [heading for heading, name in FIELDS.items() if name.startswith(("must_", "max_", "expected", "rubric"))]


def field_of(heading: str) -> str | None:
    return FIELDS.get(snake(heading))


def refuse_misspelt(heading: str, known: Iterable[str] = CHECKED) -> None:
    """An unknown column is kept as the user's own data, unless it is a slip for a check, which would never run."""
    if close := get_close_matches(snake(heading), list(known), 1, cutoff=0.85):
        raise Problem(f"unknown key {heading!r}. Did you mean {close[0]!r}? If not, give it a more distinct name.")
