"""Human verdicts to compare the judge with: those reviewed here, and those in a labels file."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, model_validator

from tracegold.cases import approvals
from tracegold.cases.model import Text
from tracegold.cases.question import Question
from tracegold.errors import Problem, raise_all
from tracegold.history.db import Database
from tracegold.history.reviews import human_verdicts
from tracegold.judge_checks.stored import JudgedAnswer, by_subject
from tracegold.project import Project
from tracegold.records import Answer, Authored, ToolCall, Turn
from tracegold.util import events, files, jsontext
from tracegold.util.text import count


def _verdict(word: Any) -> str:
    if not isinstance(word, str) or word.strip().lower() not in ("pass", "fail"):
        raise ValueError('write "pass" or "fail"')
    return word.strip().lower()


def _criterion(rubric: Any) -> Any:
    if isinstance(rubric, list) and len(rubric) != 1:
        raise ValueError("a label is on one criterion. Give each its own line")
    return rubric[0] if isinstance(rubric, list) else rubric


def _weight(number: Any) -> Any:
    if isinstance(number, bool) or not (isinstance(number, int | float) and 1e-9 <= number <= 1e9):
        raise ValueError("write how many answers the label stands for, as a number above 0, like 20")
    return number


class LabelLine(Authored):
    """A line of a labels file. Files from elsewhere hold other keys too, so only a near miss of ours is an error."""

    input: Any
    history: list[Turn] = []
    tool_calls: list[ToolCall] | None = None
    output: Any
    rubric: Annotated[Text, BeforeValidator(_criterion)]
    expected: Any = None
    human: Annotated[Literal["pass", "fail"], BeforeValidator(_verdict)]
    weight: Annotated[float, BeforeValidator(_weight)] = 1.0

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: dict[str, Any]) -> dict[str, Any]:
        given = {key.strip().lower(): item for key, item in data.items()}
        if given.get("expected") is None:
            given["expected"] = given.pop("reference", None)
        ours = [*cls.model_fields, "reference"]
        unset = [name for name in ours if given.get(name) is None]
        for key in sorted(given.keys() - set(ours)):
            close = get_close_matches(key, unset, 1, 0.8)
            if close and not key.startswith(f"{close[0]}_"):  # Such as `reference_id`.
                raise ValueError(f"unknown key {key!r}. Did you mean {close[0]!r}?")
        return {name: given[name] for name in cls.model_fields if given.get(name) is not None}

    @property
    def question(self) -> Question:
        messages = [*(turn.model_dump() for turn in self.history), {"role": "user", "content": self.input}]
        return Question(self.rubric, messages, Answer(output=self.output, tool_calls=self.tool_calls), self.expected)


class Label(NamedTuple):
    name: str  # Where to find it.
    question: Question
    human: str
    weight: float


class ExportedLabels(NamedTuple):
    added: int
    updated: int
    unchanged: int
    left_out: list[approvals.Unapproved]  # With no yes to their sensitive facts.


def _review_id(item: JudgedAnswer) -> str:
    """A review's id in the file. A hash of the answer would do, but could be used to guess what was redacted."""
    return jsontext.digest(item.key._asdict()).translate(str.maketrans("0123456789", "ghijklmnop"))


def _review_id_in(entry: Any) -> str | None:
    source = entry.get("source") if isinstance(entry, dict) else None
    return str(source.get("review")) if isinstance(source, dict) else None


def _reviews(db: Database) -> list[list[JudgedAnswer]]:
    """The verdicts on each reviewed answer, of which the first is the latest; the oldest answer first."""
    return list(by_subject(db, human_verdicts(db)).values())[::-1]


def gather(project: Project, db: Database, path: Path | None) -> list[Label]:
    """Collect each labelled answer once, from the reviews and from `path` or else the project's labels file.

    What was reviewed here beats its copy in the file, being unredacted and up to date.
    """
    if path is None and (project.root / files.LABELS).exists():
        path = project.root / files.LABELS
    reviews = _reviews(db)
    here = {
        item.subject: Label(f"{item.case_id} in run {item.run_id}", item.question, item.verdict, item.weight)
        for item, *_ in reviews
    }
    review_ids = {_review_id(item) for same in reviews for item in same}
    filed: dict[str, Label] = {}
    repeats = 0
    for place, entry, line in _read(path) if path else []:
        label = Label(place, line.question, line.human, line.weight)
        subject = label.question.subject
        if _review_id_in(entry) in review_ids or subject in here:
            continue
        first = filed.setdefault(subject, label)
        if first.human != label.human:
            raise Problem(f"{place}: says {label.human} where {first.name} says {first.human}. Remove the wrong one.")
        repeats += first is not label
    if repeats:
        events.warn(f"left out {count(repeats, 'label')} on the same answer and rubric as an earlier line.")
    return [*here.values(), *filed.values()]


def _read(path: Path) -> list[tuple[str, Any, LabelLine]]:
    """Parse a labels file. Each line comes as its place (`file:number`), its JSON and its model."""
    found = []
    errors: list[str] = []
    for place, entry in files.json_lines(files.read_text(path), files.shown(path), errors):
        try:
            found.append((place, entry, LabelLine.read(entry, place)))
        except Problem as error:
            errors.append(str(error))
    raise_all(errors)
    return found


def export(project: Project, db: Database, approver: approvals.Approver | None = None) -> ExportedLabels:
    """Add the reviews that the labels file lacks, and update the verdict and weight of those that it has."""
    reviews = _reviews(db)
    if not reviews:
        raise Problem("nothing has been reviewed yet. Start with `tracegold review`.")
    path = project.root / files.LABELS
    path.parent.mkdir(parents=True, exist_ok=True)
    # The person is asked before the folder is locked, since `promote` and `run` wait for that lock.
    entries = {item.subject: _entry(project, item) for item in _not_in(path, reviews)}
    places = {same[0].subject: _name(same[0]) for same in reviews}
    left_out = approvals.ask(project, [(places[subject], entry) for subject, entry in entries.items()], approver)
    refused = {each.place for each in left_out}
    with files.locked(path.parent):
        before = files.read_to_extend(path)
        lines = before.split(b"\n")
        updated = 0
        latest = {_review_id(item): same[0] for same in reviews for item in same}
        for place, entry, line in _read(path) if before else []:
            if item := latest.get(_review_id_in(entry) or ""):
                entries.pop(item.subject, None)
                if (line.human, line.weight) != (item.verdict, item.weight):
                    number = int(place.rpartition(":")[2]) - 1
                    ending = b"\r" if lines[number].endswith(b"\r") else b""
                    lines[number] = jsontext.dumps(_revised(entry, line, item)).encode() + ending
                    updated += 1
        added = [jsontext.dumps(entry).encode() for subject, entry in entries.items() if places[subject] not in refused]
        if added or updated:
            files.write_atomically(path, files.with_lines(b"\n".join(lines), added))
    return ExportedLabels(len(added), updated, len(reviews) - len(entries) - updated, left_out)


def _name(item: JudgedAnswer) -> str:
    return f"{item.case_id} in run {item.run_id} (review {_review_id(item)})"


def _not_in(path: Path, reviews: list[list[JudgedAnswer]]) -> list[JudgedAnswer]:
    """The latest verdict on each answer that the labels file lacks."""
    filed = {_review_id_in(entry) for _, entry, _ in _read(path)} if files.read_to_extend(path) else set()
    return [same[0] for same in reviews if filed.isdisjoint(map(_review_id, same))]


def _revised(entry: dict[str, Any], line: LabelLine, item: JudgedAnswer) -> dict[str, Any]:
    """Update a line's verdict and weight. The rest stays, since somebody may have redacted it further by hand."""
    if line.human != item.verdict:
        entry.pop("note", None)  # It argued for the other verdict.
    return entry | {"human": item.verdict, "weight": item.weight}


def _entry(project: Project, item: JudgedAnswer) -> dict[str, Any]:
    """Build a review's line: all that the judge saw, redacted, and the human verdict."""
    from tracegold.redact import Redactor

    redactor = Redactor(project)
    reason = {"note": item.row.reason} if item.row.reason else {}
    entry: dict[str, Any] = redactor.apply(
        project.scrub({"case": item.case_id, **item.evidence, "rubric": item.criterion, **reason})
    )
    source = {"review": _review_id(item), "date": item.row.given_at[:10], **redactor.provenance(entry)}
    return entry | {"human": item.verdict, "weight": item.weight, "source": source}
