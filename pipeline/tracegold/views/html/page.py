"""The HTML report: one file that loads nothing, and reads without its script."""

import base64
import hashlib
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from tracegold.errors import Problem
from tracegold.history import case_history, compare, evidence, rot, timeline
from tracegold.history.db import Database, path_of
from tracegold.history.results import WORST_FIRST
from tracegold.history.timeline import Row
from tracegold.judge_checks import status
from tracegold.util import clock, files, git, jsontext
from tracegold.util.text import count
from tracegold.views import diff as diffs
from tracegold.views import words
from tracegold.views.case import langfuse_url, linked_evidence
from tracegold.views.html import charts
from tracegold.views.terminal import plain

TEMPLATES = Path(__file__).parent / "templates"
TREND_RUNS = 400
GRID_RUNS, GRID_CELLS = 60, 25_000
MOST_BYTES = 2_800_000
TEXT_LIMITS = (24_000, 6000, 1600, 400, 100)  # Characters of any one text, tried in turn until the page fits.
MOST_MARKED = 2000  # Characters of a broken case's two answers that are set side by side.
MOST_SIDE_BY_SIDE = 25
NOT_HTML = re.compile("[\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")


def write(db: Database, path: Path) -> None:
    """Write the report, having first made git ignore it: it holds answers as the agent gave them."""
    if path.exists():
        real = path.resolve()
        if not path.is_file() or path.samefile(path_of(db)):
            raise Problem(f"{path}: is not a page that can be replaced. Give the report a name that ends in .html.")
        if git.git(real.parent, "--literal-pathspecs", "ls-files", "--", real.name):
            remedy = "Pass another --output, or untrack it with `git rm --cached`."
            raise Problem(f"{path}: is tracked by git, and a report holds answers that are not redacted. {remedy}")
    page = render(db)
    path.parent.mkdir(parents=True, exist_ok=True)
    git.ignore(path)
    files.write_atomically(path, page)


def render(db: Database) -> bytes:
    script, style = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"clip": _clip, "sha": words.sha, "label": words.label, "interval": words.interval}
    environment.filters |= {"count": count, "percent": "{:.1%}".format}
    environment.globals |= {"words": words, "calls": diffs.calls, "script": script, "style": style}
    environment.globals["script_hash"] = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    facts = _facts(db)
    for limit in TEXT_LIMITS:
        page = environment.get_template("page.html").render(facts, limit=limit)
        if len(encoded := NOT_HTML.sub("\ufffd", plain(page)).encode()) <= MOST_BYTES:
            break
    return encoded


def _clip(item: Any, limit: int) -> str:
    text = jsontext.as_text(item)
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def _facts(db: Database) -> Row:
    facts: Row = {"project": db.project.root.name, "written": clock.stamp(), "judge": status.section(db)}
    facts["open_runs"] = [run for run in timeline.listing(db, 1) if not run["closed"]]
    if not (scope := timeline.main_scope(db)):
        return facts
    runs = [run | timeline.tally(db, run) for run in timeline.trend(db, scope, TREND_RUNS)]
    latest = timeline.latest(db)
    diff = compare.with_previous(db, latest["run_id"])
    # A smoke run since the last full one must not hide what that one showed.
    full = diff if latest["scope"] == scope else compare.with_previous(db, runs[-1]["run_id"])
    cases = _cases(db, runs[-1])
    columns = list(islice(timeline.standing(db), max(5, min(GRID_RUNS, GRID_CELLS // len(cases)))))[::-1]
    grid = [timeline.results(db, run) for run in columns]
    for case in cases:
        case["marks"] = "".join(_mark(column.get(case["case_id"])) for column in grid)
    cases.sort(key=_urgency)
    return facts | {
        "run": runs[-1],
        "pass_rate": charts.pass_rate(runs),
        "latency": charts.latency(db, runs),
        "cost": charts.cost(db, runs),
        "diff": diff,
        "changes": {group: list(_changes(db, diff, group)) for group in compare.GROUPS} if diff else {},
        "commits": compare.commits(diff) if diff else [],
        "rot": list(dict.fromkeys([*rot.flags(db, runs[-1], full), *rot.flags(db, latest, diff)])),
        "cases": cases,
        "columns": columns,
        "tags": sorted({tag for case in cases for tag in case["case"].get("tags", [])}),
    }


def _mark(result: Row | None) -> str:
    """A cell of the grid: n for none, m for mixed, else the status's first letter."""
    if not result:
        return "n"
    return "m" if case_history.is_mixed(result) else str(result["status"][0])


def _urgency(case: Row) -> tuple[int, bool, int, str]:
    """Failures first, the sure ones before the flaky; then whatever last had trouble."""
    trouble = len(case["marks"].rstrip("pn"))
    return WORST_FIRST.index(case["status"]), case["flaky"] and case["status"] == "fail", -trouble, case["case_id"]


def _cases(db: Database, run: Row) -> list[Row]:
    """The latest result of each case that is in this run or a later one, with its evidence."""
    latest: dict[str, Row] = {}
    for later in timeline.standing(db, f"NOT {timeline.EARLIER}", run["run_id"]):
        latest = timeline.results(db, later) | latest
    site = langfuse_url(db.project)
    for case_id, result in latest.items():
        found = linked_evidence(db, result, site)
        result |= {"case": found["case"], "source": found["source"]}
        result["answers"] = sorted(found["attempts"], key=lambda answer: not answer["faulted"])
        result["flaky"] = case_history.is_flaky(case_history.results(db, case_id), result["case_hash"])
        result["broke"] = case_history.standing_break(db, result) if result["status"] == "fail" else None
    return list(latest.values())


def _changes(db: Database, diff: compare.Diff, group: str) -> Iterator[Row]:
    for number, change in enumerate(diff.groups[group]):
        entry = change._asdict() | {"story": words.story(db, group, change).replace("->", "→")}
        if group == "edited":
            entry["story"] += f"; {words.edit(db, change)}"
        if group == "broken" and number < MOST_SIDE_BY_SIDE:
            before, after = evidence.telling(db, change.before), evidence.telling(db, change.after)
            if before and after:
                old, new = _marked(words.answer_text(before), words.answer_text(after))
                entry["sides"] = [(before, old), (after, new)]
        yield entry


def _marked(before: str, after: str) -> list[list[tuple[bool, str]]]:
    """The start of each text in pieces, each with whether it is missing from the other."""
    texts = [_clip(text, MOST_MARKED) for text in (before, after)]
    old, new = (re.findall(r"\s+|\S+", text) for text in texts)
    steps = SequenceMatcher(str.isspace, old, new).get_opcodes()
    return [
        [(step != "equal", "".join(old[start:end])) for step, start, end, _, _ in steps if start < end],
        [(step != "equal", "".join(new[start:end])) for step, _, _, start, end in steps if start < end],
    ]
