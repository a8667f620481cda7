"""Human verdicts to hold the judge against: those reviewed here, and those in a labels file."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, model_validator

from tracegold.cases.model import Text
from tracegold.cases.question import Question
from tracegold.errors import Problem, raise_all
from tracegold.history.db import Database
from tracegold.judge_checks.stored import Judged, by_subject
from tracegold.project import Project
from tracegold.records import Answer, Authored, ToolCall, Turn
from tracegold.util import files, jsontext
from tracegold.util.text import count
from tracegold.views.terminal import warn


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


class Line(Authored):
    """A line of a labels file. Files from elsewhere hold other keys too, so only a near miss of ours is a fault."""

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


def _mark(item: Judged) -> str:
    """Names a review in the file. A hash of the answer would do, but it could be used to guess what was redacted."""
    return jsontext.digest(item.place).translate(str.maketrans("0123456789", "ghijklmnop"))


def _mark_of(entry: Any) -> str | None:
    source = entry.get("source") if isinstance(entry, dict) else None
    return str(source.get("review")) if isinstance(source, dict) else None


def _reviews(db: Database) -> list[list[Judged]]:
    """The verdicts on each reviewed answer, of which the first is the latest; the oldest answer first."""
    rows = db.execute("SELECT * FROM verdicts WHERE rung = 'human' ORDER BY given_at DESC, run_id DESC, attempt")
    return list(by_subject(db, rows).values())[::-1]


def gather(db: Database, path: Path | None) -> list[Label]:
    """Each labelled answer once. What was reviewed here beats its copy in the file, being unredacted and up to date."""
    reviews = _reviews(db)
    here = {
        item.subject: Label(f"{item.case_id} in run {item.run_id}", item.question, item.verdict, item.weight)
        for item, *_ in reviews
    }
    marks = {_mark(item) for same in reviews for item in same}
    filed: dict[str, Label] = {}
    repeats = 0
    for place, entry, line in _read(path) if path else []:
        label = Label(place, line.question, line.human, line.weight)
        if _mark_of(entry) in marks or (subject := label.question.subject) in here:
            continue
        if (first := filed.setdefault(subject, label)).human != label.human:
            raise Problem(f"{place}: says {label.human} where {first.name} says {first.human}. Remove the wrong one.")
        repeats += first is not label
    if repeats:
        warn(f"left out {count(repeats, 'label')} on the same answer and rubric as an earlier line.")
    return [*here.values(), *filed.values()]


def _read(path: Path) -> list[tuple[str, Any, Line]]:
    found, faults = [], list[str]()
    for place, entry in files.json_lines(files.read_text(path), files.shown(path), faults):
        try:
            found.append((place, entry, Line.read(entry, place)))
        except Problem as fault:
            faults.append(str(fault))
    raise_all(faults)
    return found


def export(project: Project, db: Database) -> dict[str, int]:
    """Add the reviews that the labels file lacks, and update the verdict and weight of those that it has."""
    if not (reviews := _reviews(db)):
        raise Problem("nothing has been reviewed yet. Start with `tracegold review`.")
    path = project.root / files.LABELS
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        before = files.read_to_extend(path)
        lines, updated = before.split(b"\n"), 0
        latest = {_mark(item): same[0] for same in reviews for item in same}
        missing = {same[0].subject: same[0] for same in reviews}
        for place, entry, line in _read(path) if before else []:
            if item := latest.get(_mark_of(entry) or ""):
                missing.pop(item.subject, None)
                if (line.human, line.weight) != (item.verdict, item.weight):
                    number = int(place.rpartition(":")[2]) - 1
                    ending = b"\r" if lines[number].endswith(b"\r") else b""
                    lines[number] = jsontext.dumps(_revised(entry, line, item)).encode() + ending
                    updated += 1
        added = [jsontext.dumps(_entry(project, item)).encode() for item in missing.values()]
        if added or updated:
            files.write_atomically(path, files.with_lines(b"\n".join(lines), added))
    return {"added": len(added), "updated": updated, "unchanged": len(reviews) - len(added) - updated}


def _revised(entry: dict[str, Any], line: Line, item: Judged) -> dict[str, Any]:
    """The rest stays as it is: somebody may have redacted it further by hand."""
    if line.human != item.verdict:
        entry.pop("note", None)  # It argued for the other verdict.
    return entry | {"human": item.verdict, "weight": item.weight}


def _entry(project: Project, item: Judged) -> dict[str, Any]:
    """All that the judge saw, redacted."""
    from tracegold.redact import Redactor

    redactor = Redactor(project)
    reason = {"note": item.row["reason"]} if item.row["reason"] else {}
    entry: dict[str, Any] = redactor.apply(
        project.scrub({"case": item.case_id, **item.evidence, "rubric": item.criterion, **reason})
    )
    source = {"review": _mark(item), "date": item.row["given_at"][:10], **redactor.provenance(entry)}
    return entry | {"human": item.verdict, "weight": item.weight, "source": source}
