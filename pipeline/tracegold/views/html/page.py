"""The HTML report: one file that loads nothing, and reads without its script."""

import base64
import hashlib
import re
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from tracegold.history.diff_report import ChangedCase
from tracegold.history.rows import AnswerRow, ResultRow
from tracegold.ops.report import Report
from tracegold.util import jsontext
from tracegold.util.text import count
from tracegold.views import answer, case, words
from tracegold.views.html import charts
from tracegold.views.terminal import plain

TEMPLATES = Path(__file__).parent / "templates"
MOST_BYTES = 2_800_000
TEXT_LIMITS = (24_000, 6000, 1600, 400, 100)  # Characters of any one text, tried in turn until the page fits.
MOST_MARKED = 2000  # Characters of a broken case's two answers that are set side by side.
MOST_SIDE_BY_SIDE = 25
NOT_HTML = re.compile("[\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")


def render(report: Report) -> bytes:
    """The page, with its texts cut short as far as it takes to fit in MOST_BYTES."""
    template = _environment(report.langfuse_url).get_template("page.html")
    variables = _variables(report)
    for limit in TEXT_LIMITS:
        page = NOT_HTML.sub("\ufffd", plain(template.render(variables, limit=limit))).encode()
        if len(page) <= MOST_BYTES:
            break
    return page


def _environment(langfuse_url: str | None) -> jinja2.Environment:
    script = (TEMPLATES / "page.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"clip": _clip, "sha": words.sha, "label": words.label, "interval": words.interval}
    environment.filters |= {"count": count, "percent": words.percent, "marks": _marks}
    environment.globals |= {
        "words": words,
        "answer_text": answer.text,
        "call_line": answer.call_line,
        "source_trace_id": case.source_trace_id,
        "trace_url": partial(case.trace_url, langfuse_url),
        "style": (TEMPLATES / "page.css").read_text(encoding="utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment


def _variables(report: Report) -> dict[str, Any]:
    """What the templates read: the report's fields, and the charts and marked answers drawn from them."""
    body = report.body
    if not body:
        return report._asdict()
    tallies = [run.tally for run in body.trend]
    broken = body.changes.groups.get("broken", []) if body.changes else []
    return {
        **report._asdict(),
        **body._asdict(),
        "tally": tallies[-1],
        "run": tallies[-1].run,
        "pass_rate": charts.pass_rate(tallies),
        "latency": charts.latency(body.trend),
        "cost": charts.cost(body.trend),
        "sides": {changed.case_id: _sides(changed) for changed in broken[:MOST_SIDE_BY_SIDE]},
        "tags": sorted({tag for row in body.cases for tag in row.case.get("tags", [])}),
    }


def _clip(item: Any, limit: int) -> str:
    text = jsontext.as_text(item)
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def _marks(cells: list[ResultRow | None]) -> str:
    """A letter for each cell of the grid: n for none, m for mixed, else the status's first."""
    return "".join("n" if not cell else "m" if cell.outcome == "flaky" else cell.outcome[0] for cell in cells)


def _sides(changed: ChangedCase) -> list[tuple[AnswerRow, list[tuple[bool, str]]]]:
    """A broken case's two answers, each with its differences marked. Empty unless both are stored."""
    if not (changed.attempt_before and changed.attempt_after):
        return []
    answers = [changed.attempt_before.answer, changed.attempt_after.answer]
    return list(zip(answers, _marked(*map(answer.text, answers)), strict=True))


def _marked(before: str, after: str) -> list[list[tuple[bool, str]]]:
    """The start of each text in pieces, each with whether it is missing from the other."""
    texts = [_clip(text, MOST_MARKED) for text in (before, after)]
    old, new = (re.findall(r"\s+|\S+", text) for text in texts)
    steps = SequenceMatcher(str.isspace, old, new).get_opcodes()
    return [
        [(step != "equal", "".join(old[start:end])) for step, start, end, _, _ in steps if start < end],
        [(step != "equal", "".join(new[start:end])) for step, _, _, start, end in steps if start < end],
    ]
