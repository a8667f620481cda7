"""JUnit XML. It travels to other people's screens, so it names checks and never quotes an answer or a reason."""

import re
from pathlib import Path
from xml.etree import ElementTree

from tracegold.history.results import Result
from tracegold.run.conclusion import conclusion
from tracegold.run.summary import RunSummary
from tracegold.util import files
from tracegold.views import words

NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _cause(summary: RunSummary, result: Result) -> str:
    """What the worst attempt failed, and the case's fraction against its record."""
    miss = result.miss
    assert miss
    if miss.is_gap:
        return miss.reason
    checks = ", ".join(summary.unpassed_checks.get((result.case_id, miss.status), []))
    if miss.status == "fail":
        cause = f"{miss.graded_by}: failed {checks or 'rubric'}"
    elif miss.stage == "checks":
        cause = f"could not check {checks}"
    else:
        cause = f"{miss.stage}: no usable reply"
    return cause + words.fractions(result)


def _add_outcome(case: ElementTree.Element, summary: RunSummary, result: Result) -> None:
    """A FLAKY case passes, with a `flakyFailure` as Maven Surefire writes for a test that passed on a rerun."""
    if result.outcome == "pass":
        if result in summary.unjudged:
            ElementTree.SubElement(case, "skipped", message="rubric not judged (--no-judge)")
    elif result.outcome == "fail" and not (result.trips_gate or result.is_incomplete):
        ElementTree.SubElement(case, "skipped", message=f"known failing: {result.known_failing}")
    else:
        tag = {"fail": "failure", "flaky": "flakyFailure", "error": "error"}[result.outcome]
        detail = ElementTree.SubElement(case, tag, message=_cause(summary, result))
        detail.text = f"For the evidence: tracegold show {result.case_id}"


def write(summary: RunSummary, path: Path) -> None:
    row = summary.row
    suite = ElementTree.Element("testsuite", name="tracegold", timestamp=row.ran_at[:19])
    properties = ElementTree.SubElement(suite, "properties")
    for name in ("run_id", "git_sha", "agent_model"):
        ElementTree.SubElement(properties, "property", name=name, value=getattr(row, name))
    for result in summary.results:
        seconds = f"{result.seconds or 0:.3f}"
        case = ElementTree.SubElement(suite, "testcase", classname="tracegold", name=result.case_id, time=seconds)
        _add_outcome(case, summary, result)
    if summary.row.set_worse or summary.below_min_pass_rate or summary.shrunk_from:
        whole = ElementTree.SubElement(suite, "testcase", classname="tracegold", name="(the set as a whole)", time="0")
        ElementTree.SubElement(whole, "failure", message=conclusion(summary))
    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(where))) for name, where in totals.items()}
    document = ElementTree.Element("testsuites")
    document.append(suite)
    ElementTree.indent(document)
    text = NOT_XML.sub("\ufffd", ElementTree.tostring(document, "unicode"))
    files.write_atomically(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode())
