"""The HTML report: one file that loads nothing, and reads without its script."""

import base64
import hashlib
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from tracegold.history import spend
from tracegold.history.case_history import FLAKY_WINDOW
from tracegold.history.case_states import ShownResult
from tracegold.history.rows import ResultRow
from tracegold.ops.report import MOST_COMMITS, Report, ReportBody
from tracegold.util import jsontext
from tracegold.util.text import count, dollars, one_line
from tracegold.views import case, words
from tracegold.views.html import charts, dates, difference, headline
from tracegold.views.terminal import plain

TEMPLATES = Path(__file__).parent / "templates"
MOST_BYTES = 2_800_000
TEXT_LIMITS = (24_000, 6000, 1600, 400, 100)  # Characters of any one text, tried in turn until the page fits.
NOT_HTML = re.compile("[\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")


class AnswerPanel(NamedTuple):
    """The panel that shows a case's answer, in its newest result or in an earlier run."""

    address: str
    shown: ShownResult
    steps: list[difference.TranscriptStep]
    pairs: list[difference.StepPair]  # With the last good attempt's steps, if both are stored.


def render(report: Report) -> bytes:
    """The page, with its texts cut short and fewer earlier answers as far as it takes to fit in MOST_BYTES."""
    template = _environment(report.langfuse_url).get_template("page.html")
    variables = report._asdict()
    if report.months:
        variables["all_months"] = spend.in_all(report.months.values())
    present: list[AnswerPanel] = []
    earlier: list[AnswerPanel] = []
    if report.body:
        variables |= _variables(report.body, report.written)
        present = [_panel(_address(case=state.case_id), state.shown) for state in report.body.cases]
        earlier = [_panel(_past_address(shown.result), shown) for shown in report.body.earlier_misses]
    for limit in TEXT_LIMITS:
        panels = {panel.shown.result: panel for panel in present + earlier[: limit // 10]}
        pieces = []
        size = 0
        for text in template.generate(variables, limit=limit, panels=panels):
            pieces.append(text)
            size += len(text)
            if size > MOST_BYTES and limit != TEXT_LIMITS[-1]:
                break
        else:
            page = NOT_HTML.sub("\ufffd", plain("".join(pieces))).encode()
            if len(page) <= MOST_BYTES:
                break
    return page


def _environment(langfuse_url: str | None) -> jinja2.Environment:
    script = (TEMPLATES / "page.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"clip": _clip, "line": one_line, "count": count, "commands": _commands, "money": _money}
    environment.filters |= {"sha": words.sha, "percent": words.percent, "interval": words.interval}
    environment.filters |= {"day": dates.day, "short_day": dates.short_day, "moment": dates.moment}
    environment.filters |= {
        "month": dates.month,
        "seconds": charts.seconds,
        "tone": lambda full: headline.of_run(full).tone,
    }
    environment.globals |= {
        "words": words,
        "headline": headline,
        "address": _address,
        "compared_rows": difference.rows,
        "source_trace_id": case.source_trace_id,
        "trace_url": partial(case.trace_url, langfuse_url),
        "FLAKY_WINDOW": FLAKY_WINDOW,
        "MOST_COMMITS": MOST_COMMITS,
        "style": (TEMPLATES / "page.css").read_text(encoding="utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment


def _variables(body: ReportBody, written: str) -> dict[str, Any]:
    """What the templates read: the report's fields, and the charts drawn from them."""
    last = body.trend[-1]
    return body._asdict() | {
        "last": last,
        "began": dates.read(last.run.ran_at),
        "hours_old": headline.hours_old(last.run, written),
        "run_ids": {full.run.run_id for full in body.trend},
        "states": {state.case_id: state for state in body.cases},
        "steadiness": {found.case_id: found for found in body.unsteady},
        "pass_rate": charts.pass_rate(body.trend),
        "latency": charts.latency(body.trend),
        "grid": charts.grid(body),
        "tags": sorted({tag for state in body.cases for tag in state.shown.case.get("tags", [])}),
    }


def _panel(address: str, shown: ShownResult) -> AnswerPanel:
    if not shown.attempt:
        return AnswerPanel(address, shown, [], [])
    steps = difference.steps(shown.attempt.answer, shown.case.get("input"))
    if not shown.good_attempt:
        return AnswerPanel(address, shown, steps, [])
    good_steps = difference.steps(shown.good_attempt.answer, shown.good_input)
    return AnswerPanel(address, shown, steps, difference.pair_up(good_steps, steps))


def _address(**view: str) -> str:
    """The part of the address after `#`. It is also the id of the view's panel, so a link needs no script."""
    return "&".join(f"{name}={quote(text, safe=':', errors='replace')}" for name, text in view.items())


def _past_address(result: ResultRow) -> str:
    return _address(case=result.case_id, run=result.run_id)


def _clip(item: Any, limit: int) -> str:
    text = jsontext.as_text(item)
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def _commands(message: str) -> Markup:
    """One of our messages, with what it has in backticks set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def _money(amount: spend.Amount) -> str:
    """To the cent, so that a column lines up, unless it is less than one."""
    text = f"${amount.dollars:,.2f}" if (amount.dollars or 0) >= 0.01 else dollars(amount.dollars)
    return f"at least {text}" if amount.dollars and amount.is_partial else text
