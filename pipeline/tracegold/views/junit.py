"""JUnit XML. It travels to other people's screens, so it names checks and never quotes an answer or a reason."""

import re
from pathlib import Path
from xml.etree import ElementTree

from tracegold.history.results import Result
from tracegold.run.summary import RunSummary
from tracegold.util import files

NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _cause(summary: RunSummary, result: Result) -> str:
    if result.is_gap:
        return result.reason
    checks = ", ".join(summary.unpassed_checks.get((result.case_id, result.status), []))
    if result.status == "error":
        if result.stage == "checks":
            return f"could not check {checks}"
        return f"{result.stage}: no usable reply"
    return f"{result.graded_by}: failed {checks or 'rubric'}"


def write(summary: RunSummary, path: Path) -> None:
    row = summary.row
    recorded = {result.case_id for result in summary.recorded}
    suite = ElementTree.Element("testsuite", name="tracegold", timestamp=row.ran_at[:19])
    properties = ElementTree.SubElement(suite, "properties")
    for name in ("run_id", "git_sha", "agent_model"):
        ElementTree.SubElement(properties, "property", name=name, value=getattr(row, name))
    for result in summary.results:
        seconds = f"{result.seconds or 0:.3f}"
        case = ElementTree.SubElement(suite, "testcase", classname="tracegold", name=result.case_id, time=seconds)
        if result.status == "fail" and result.known_failing and not result.errors:
            ElementTree.SubElement(case, "skipped", message=f"known failing: {result.known_failing}")
        elif not result.passed:
            tag = "failure" if result.status == "fail" else "error"
            detail = ElementTree.SubElement(case, tag, message=_cause(summary, result))
            detail.text = f"For the evidence: tracegold show {result.case_id}"
        elif result.case_id not in recorded:
            ElementTree.SubElement(case, "skipped", message="rubric not judged (--no-judge)")
    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(where))) for name, where in totals.items()}
    document = ElementTree.Element("testsuites")
    document.append(suite)
    ElementTree.indent(document)
    text = NOT_XML.sub("\ufffd", ElementTree.tostring(document, "unicode"))
    files.write_atomically(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode())
