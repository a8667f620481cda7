"""What other tools call the fields of a case, and the user's own `--map`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.importing import headings
from tracegold.redact.detect.field_names import snake
from tracegold.util.text import some

SYNONYMS = {
    "id": "case_id test_id task_id eval_id test_case_id question_id",
    "input": "prompt question query user_input user_message user_query user_question user_prompt inputs messages "
    "input_question input_query input_input input_text inputs_question inputs_query inputs_input",
    "expected": "expected_output expected_answer expected_response expected_result reference reference_answer "
    "reference_output reference_response ideal ideal_answer ground_truth ground_truths groundtruth ground_truth_answer "
    "gold_answer golden_answer correct_answer "
    "standard_answer true_answer target_answer answer target outputs output_answer output_output outputs_answer "
    "outputs_output",
    "must_include": "expected_substring expected_substrings expected_snippet expected_contains must_contain "
    "should_contain expected_fragments expected_phrases required_phrases required_keywords",
    "must_not_include": "must_not_contain should_not_contain forbidden_fragments forbidden_phrases forbidden_keywords "
    "forbidden_substrings",
    "must_not_call": "forbidden_tools",
    "expected_tool": "expected_tools expected_tool_calls",
    "trajectory": "expected_tool_use reference_tool_calls",
    "trajectory_match": "",
    "rubric": "judge_rubric criteria",
    "tags": "tag",
    "note": "notes description comments",
    "meta": "metadata additional_metadata",
    "scorer": "",
}
FIELDS = {name: name for name in Case.model_fields} | {
    synonym: name for name, synonyms in SYNONYMS.items() for synonym in [name, *synonyms.split()]
}
del FIELDS["trajectory"]  # A column of that name is more often a record of an old run.
# Names that give way to a plainer one: beside `ground_truth`, `answer` is an old reply.
VAGUE = ("answer", "target", "outputs", "inputs", "messages", "description", "comments", "question_id")
# Columns that only the record of a run has. Beside one, `answer` is what the agent said.
RESULTS = ("contexts", "retrieved_contexts", "faithfulness", "answer_relevancy", "answer_correctness", "latency")
# Parts of a test that a case has no place for: Inspect's, ragas's and deepeval's.
NO_COUNTERPART = ("choices", "sandbox", "rubrics", "reference_topics", "expectations", "expected_labels")
# A `score` or a `role` column is somebody's own, however near it is to a key of ours.
CHECKED = [heading for heading, name in FIELDS.items() if re.match("must_|max_|expected|rubric", heading)]
CHECKED += ["reference", "reference_answer", "ground_truth", "judge_rubric", "criteria", "answer", "ideal"]
PLAIN_HEADING = re.compile(r"(?!.*\d{4})[\w .()#/-]{1,40}")


class Unmatched(NamedTuple):
    """The value of a check that has no counterpart. It is refused, unless `--map` gives it a field."""

    value: Any


def field_of(heading: str) -> str | None:
    return FIELDS.get(snake(heading))


def is_vague(heading: str) -> bool:
    return snake(heading) in VAGUE or headings.is_bare_answer(heading)


def plain(path: str) -> str:
    """A heading or a dotted path, without its case and its spacing."""
    return re.sub(r"[\s_-]", "", path.casefold())


def refuse_misspelt(heading: str, known: Iterable[str] = CHECKED) -> None:
    """An unknown column is kept as the user's own data, unless it is a typo for a check, which would never run."""
    close = get_close_matches(snake(heading), list(known), 1, cutoff=0.85)
    if close and not snake(heading).endswith(("_id", "_ids", "_url")):
        remedy = f"If not, add {option(heading, 'meta')}." if known is CHECKED else "If not, rename it."
        raise Problem(f"unknown key {heading!r}. Did you mean {close[0]!r}? {remedy}")


def option(column: str, target: str) -> str:
    """The `--map` option as it is typed in a shell."""
    pair = f"{column}={target}"
    return f"--map {pair}" if re.fullmatch(r"[\w.=-]+", pair) else f"--map {pair!r}"


def suggest_map(columns: Iterable[str], target: str) -> str:
    """Advise `--map`, with the columns that were seen. What looks like data, not a heading, is not printed."""
    seen = [column for column in columns if PLAIN_HEADING.fullmatch(column)]
    advice = f"--map COLUMN={target}"
    return f"{advice}, where COLUMN is one of: {some(seen, 12)}" if seen else advice


@dataclass
class ColumnMap:
    """The pairs given as `--map COLUMN=FIELD`. A column may be a dotted path into JSON."""

    fields: dict[str, str] = field(default_factory=dict)  # By the column's plain form.
    unused: dict[str, str] = field(default_factory=dict)  # The columns not met so far, as they were typed.
    read_as: dict[str, str] = field(default_factory=dict)  # The field of each column that was read under another name.

    @classmethod
    def parse(cls, pairs: Iterable[str]) -> "ColumnMap":
        columns = cls()
        for pair in pairs:
            column, _, target = pair.rpartition("=")
            name = field_of(target)
            if not (column.strip() and name):
                raise Problem(f"--map {pair}: write COLUMN=FIELD, with one of: {', '.join(Case.model_fields)}")
            columns.fields[plain(column)] = name
            columns.unused[plain(column)] = column
        return columns

    def get(self, path: str) -> str | None:
        self.unused.pop(plain(path), None)
        return self.fields.get(plain(path))

    def field_of(self, heading: str) -> str | None:
        return self.get(heading) or field_of(heading) or headings.guess(heading)

    def reaches_into(self, path: str) -> bool:
        return any(column.startswith(f"{plain(path)}.") for column in self.fields)
