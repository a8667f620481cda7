import html
import json
import os
import re

import pytest

from browser import CHROMIUM, chromium
from fakes.claude import KEY, verdict
from histories import HOSTILE, case, says, sha, write
from tracegold.cli.options import find_project
from tracegold.history import db, judge_checks
from tracegold.views.html import page

VISIBLE = "[...document.querySelectorAll('.case')].filter(row => row.offsetHeight).map(row => row.id.slice(5))"


def report(project):
    project("report", code=0)
    return (project.root / "evals/report.html").read_text()


def words_of(project):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", report(project).partition("<body>")[2])).split())


def save_check(history, kind, summary, **detail):
    row = judge_checks.JudgeCheckRow("job", kind, "2027-01-01", "another judge", "pass", summary, json.dumps(detail))
    judge_checks.save(history, row)


@pytest.mark.parametrize("args", [[], ["--output", "site/new folder/evals.html"]])
def test_git_ignores_the_report(project, args):
    write(project, a="P")
    project.commit()
    project("report", *args, code=0)
    assert (project.root / (args[-1] if args else "evals/report.html")).exists()
    assert ".html" not in project.git("status", "--porcelain", "--untracked-files=all")


def test_it_replaces_no_tracked_file_and_nothing_but_a_file(project):
    project.write("index.html", "ours")
    project.commit()
    write(project, a="P")
    os.mkfifo(project.root / "pipe")
    assert "tracked by git" in project("report", "-o", "index.html", code=2).stderr
    project("report", "-o", "evals/results.db", code=2)
    project("report", "-o", "pipe", code=2)
    assert (project.root / "index.html").read_text() == "ours"
    assert project.sql("SELECT count(*) FROM results") == [(1,)]


def test_the_trend_is_by_commit_and_marks_a_new_model(project):
    write(project, commits=[sha(1), sha(1), sha(2)], models=["old", "old", "new"], a="PPF", b="FFP")
    text = words_of(project)
    assert "50.0% (9.5–90.5%), 2 of 4 in 2 runs" in text
    assert "model changed at 0202020: old → new" in text
    assert "Latest diff: 1 broken, 1 fixed" in text


def test_it_has_evidence_cost_latency_and_the_judge(project, agent, claude, monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "token-0123456789")
    project.config('[agent]\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }')
    project.cases(case("a", rubric="Gives a date."))
    says(agent, a=f"yes, {KEY} token-0123456789")
    project("run", code=0)
    with db.connect(find_project()) as history:
        save_check(history, "calibration", "It agrees.")
    project.config('[agent]\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }\n[judge]\ncheap = "claude-opus-5"')
    claude.decide = lambda params: verdict("fail", reason="There is no date.")
    assert "is stale" in project("run", code=1).stdout
    text = words_of(project)
    for part in ["There is no date.", "judge changed at", "stale It agrees.", "95th percentile", "yes, [scrubbed]"]:
        assert part in text
    assert re.search(r"\d: \$0\.0+[1-9]", text)
    assert KEY not in text and "token-0123456789" not in text


def test_an_audit_with_too_little_to_go_on_is_not_shown_as_a_pass(project):
    write(project, a="P")
    probes = [{"name": "steering", "status": "too little"}, {"name": "instability", "status": "clear"}]
    with db.connect(find_project()) as history:
        save_check(history, "audit", "Some.", probes=probes)
    assert "Bias audit partial Some." in words_of(project)


def test_a_long_group_of_the_diff_is_folded(project):
    write(project, **dict.fromkeys("abcdefghijkl", "PF"))
    assert "4 more broken" in words_of(project)
    assert (text := report(project)).count("<details") == text.count("</details>")


def test_long_answers_are_cut_until_the_page_fits(project, agent, monkeypatch):
    monkeypatch.setattr(page, "MOST_BYTES", 60_000)
    project.cases(*map(case, "abcde"))
    says(agent, **dict.fromkeys("abcde", "<" * 50_000))
    project("run", code=1)
    text = report(project)
    assert len(text.encode()) <= 60_000
    assert text.count("more characters]") == 5


def test_a_history_with_only_an_open_run(project, agent):
    project.cases(case("a"))
    project("run", "--no-grade", code=0)
    assert "is still open" in (text := words_of(project)) and "No finished run yet" in text


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_the_page_in_a_browser(project, agent, tmp_path):
    odd = "50% <b>\"odd\" 'id'"
    project.cases(case("refund", tags="smoke"), case(odd, input="q", tags=["it's <a> tag"]), case("down"))
    says(agent)
    project("run", code=0)
    first = project.git("rev-parse", "--short=7", "HEAD")
    project.commit()
    says(agent, q=HOSTILE + "w" * 500, down={}, extra={"model": HOSTILE, "tool_calls": [{"name": HOSTILE}]})
    project("run", code=1)
    assert not {*"\x00\x1b\x0b\ufffe\u202e"} & {*report(project)}
    with chromium(tmp_path / "profile") as tab:
        tab.open(project.root / "evals/report.html")
        assert tab.value(VISIBLE) == [odd, "down", "refund"]
        assert tab.value("[window.owned, document.scripts.length, document.images.length]") == [None, 1, 0]
        assert "</script><script>window.owned=1" in tab.value("document.body.innerText")

        tab.press("/", *"refu")
        assert tab.value(VISIBLE) == ["refund"]
        tab.press("Tab", "Tab", "Tab", "Enter")
        assert tab.value("document.getElementById('case-refund').open")
        tab.value("document.querySelector('.change a').focus()")
        tab.press("Enter")
        assert tab.value("[document.activeElement.parentNode.id, document.activeElement.parentNode.open]") == [
            f"case-{odd}",
            True,
        ]
        tab.value("document.getElementById('state').focus()")
        tab.press("E")
        assert tab.value(VISIBLE) == ["down"]
        tab.press("Tab", "i")
        assert tab.value("document.getElementById('showing').value") == "0 of 3"
        tab.value("document.querySelector('.plot').focus()")
        tab.press("ArrowLeft")
        assert tab.value("document.querySelector('figcaption').textContent").startswith(f"{first}: 100.0%")

        tab.send("Emulation.setDeviceMetricsOverride", width=360, height=700, deviceScaleFactor=1, mobile=False)
        tab.value("document.querySelectorAll('details').forEach(each => { each.hidden = false; each.open = true })")
        assert tab.value("document.documentElement.scrollWidth") <= 360
        for scheme, light in (("light", True), ("dark", False)):
            tab.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
            red = int(re.search(r"\d+", tab.value("getComputedStyle(document.body).backgroundColor"))[0])
            assert (red > 128) == light

        fetched = [each["request"]["url"] for each in tab.heard("Network.requestWillBeSent")]
        assert [url for url in fetched if not url.startswith("data:")] == [
            (project.root / "evals/report.html").as_uri()
        ]
        assert tab.heard("Log.entryAdded") + tab.heard("Runtime.exceptionThrown") == []
