import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
import time_machine

from browser import CHROMIUM, chromium
from histories import HOSTILE, case, says, sha, write
from tracegold.cli.options import find_project
from tracegold.history import db, judge_checks

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
PANEL = "dialog[open]"
LISTED = "[...document.querySelectorAll('.case > a span:last-child')].map(name => name.textContent)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def tab(browser):
    browser.resize(1280, 800)
    yield browser
    assert browser.heard("Log.entryAdded") + browser.heard("Runtime.exceptionThrown") == []


def written(project):
    project("report", code=0)
    return project.root / "evals/report.html"


@pytest.fixture
def mended(project, agent):
    """The report of four runs. `late-parcel-refund` is broken in the second alone, and `warranty` in the last."""
    names = ["address", "gift-refund", "late-parcel-refund", "warranty"]
    project.cases(*(case(name, tags=[name[0]]) for name in names))
    for broken in ("", "late-parcel-refund", "", "warranty"):
        says(agent, address="yes, but no refund", **{broken: "Ask somebody else"})
        project("run")
    return written(project)


@pytest.fixture
def year(project):
    """The report of a year at one commit, with a dip on 20 July, its 201st night."""
    steady = {f"steady-{number}": "P" * 365 for number in range(4)}
    write(project, commits=[sha(1)] * 365, dipped="P" * 200 + "F" + "P" * 164, **steady)
    return written(project)


def test_a_phones_first_screen_has_the_answer_the_cases_and_the_commit(project, agent, tab):
    names = [f"late-parcel-refund-{number}" for number in range(10)]
    project.cases(*map(case, names), case("smoke", tags="smoke"))
    says(agent)
    project("run", "--repeat", 5, code=0)
    commit = project.commit("Shorten the system prompt")
    says(agent, **dict.fromkeys(names, "no"))
    project("run", "--repeat", 10, code=1)
    project("run", "--set", "smoke", code=0)
    tab.resize(390, 720, touch=True)
    tab.open(written(project))
    assert tab.text("h1").startswith("Worse: 10 cases broke")
    seen = tab.value("""[...document.querySelectorAll('#now :is(h2, a)')]
        .filter(each => each.getBoundingClientRect().bottom <= 720).map(each => each.innerText).join('|')""")
    assert re.search(rf"Since \d+ \w+ 20\d\d, at {commit:.7} Shorten the system prompt", seen)
    assert set(names) <= set(seen.split("|"))


def test_a_page_that_nobody_rewrote_says_that_it_is_old(project, agent, tab):
    project.cases(case("a"))
    says(agent)
    with time_machine.travel(datetime.now(UTC) - timedelta(days=3, hours=1)):
        project("run", code=0)
        page = written(project)
    tab.open(page)
    assert "the last full run began 3 days ago" in tab.text("#now")
    assert re.search(r'<p id="old"[^>]*"27.0">This is old', written(project).read_text())
    project("run", code=0)
    tab.open(written(project))
    assert "ago" not in tab.text("#now")


@pytest.mark.parametrize("touch", [False, True], ids=["mouse", "touch"])
def test_a_dip_opens_on_its_night(year, tab, touch):
    if touch:
        tab.resize(390, 720, touch=True)
    tab.open(year)
    across, down = tab.value("(point => [point.x / 100, point.y / 100])(document.querySelector('.line').points[200])")
    tab.click("#trend .plot", across + 0.03 * touch, down, touch=touch)  # A finger lands ten nights off.
    assert re.match(r"20 Jul 2026, 03:00 .* Worse: 1 case broke .* 0101010 no new commit .* dipped", tab.text(PANEL))
    tab.click(f"{PANEL} [rel=next]", touch=touch)
    assert re.match("21 Jul 2026.* Cleared dipped", tab.text(PANEL))
    tab.back()
    assert tab.text(PANEL) is None


def test_the_keyboard_opens_any_night_and_any_case(mended, tab):
    tab.open(mended)
    tab.value("document.querySelector('#trend .plot').focus()")
    tab.press("ArrowLeft", "Enter")
    assert "No worse" in tab.text(PANEL)
    tab.press("ArrowLeft", "Tab", "Tab", "Tab", "Tab", "Enter")
    assert re.match("fail late-parcel-refund .* Ask somebody else", tab.text(PANEL))
    tab.press("Escape")
    assert tab.text(PANEL) is None and tab.value("document.activeElement.className") == "plot"
    tab.press("/", *"gift", "Tab", "Tab", *["Tab"] * 5, "Enter")
    assert tab.text(PANEL).startswith("pass gift-refund")


def test_a_cell_lines_up_with_its_date_and_opens_that_nights_answer(mended, tab):
    tab.resize(390, 720, touch=True)
    tab.open(mended, "#cases&q=parcel")
    cell = tab.box(".case .cell.fail")
    date = tab.box(".columns a:nth-child(3)")
    chart = tab.box(".rates svg")
    assert cell["x"] == date["x"] == chart["x"] + 24 and min(cell["width"], cell["height"]) >= 24
    tab.click(".case .cell.fail", touch=True)
    assert "Reply yes Ask somebody else" in tab.text(PANEL)
    tab.click(f"{PANEL} .close", touch=True)
    tab.click(".case .strip", 0.1, touch=True)
    assert "No worse: every case passed" in tab.text(PANEL) and tab.text(f"{PANEL} [rel=prev]") is None


def test_the_address_holds_the_view(mended, tab):
    tab.open(mended)
    tab.value("document.getElementById('status').focus()")
    tab.press("F")
    tab.click(".case > a")
    shared = tab.value("location.hash")
    assert shared == "#case=warranty&status=fail"
    tab.reload()
    assert tab.text(PANEL).startswith("fail warranty") and tab.value(LISTED) == ["warranty"]
    tab.back()
    assert tab.text(PANEL) is None and tab.value(LISTED) == ["warranty"]
    tab.back()
    assert tab.value("document.getElementById('status').value") == "" and len(tab.value(LISTED)) == 4
    tab.open(mended, shared)
    assert tab.text(PANEL).startswith("fail warranty")
    tab.open(mended, "#tag=g")
    assert tab.value(LISTED) == ["gift-refund"] and 0 <= tab.box("#cases")["y"] < 400


@pytest.mark.parametrize(("fragment", "is_lost"), [("#case-100%", False), ("#case=100%", True), ("#run=%E0", True)])
def test_an_address_that_names_nothing_throws_nothing(mended, tab, fragment, is_lost):
    tab.open(mended, fragment)
    assert ("no such case or run" in tab.text("main")) == is_lost


def test_search_matches_words_and_puts_names_first(mended, tab):
    for typed, found in [
        ("refund", ["gift-refund", "late-parcel-refund", "address"]),
        ("Refund late parc", ["late-parcel-refund"]),
        ("somebody", ["warranty"]),
        ("efund", []),
    ]:
        tab.open(mended)
        tab.press("/", *typed)
        assert tab.value(LISTED) == found


def test_it_reads_without_its_script(mended, tab):
    mended.write_text(re.sub("(?s)<script>.*</script>", "", mended.read_text()))
    tab.open(mended)
    assert "Ask somebody else" in tab.text("#broken")
    tab.click(".columns a:nth-child(3)")
    assert "Worse: 1 case broke" in tab.text("dialog:target") and tab.box("dialog:target")["height"] == 800
    tab.click("dialog:target .misses a")
    assert "Ask somebody else" in tab.text("dialog:target")


def test_nothing_is_cut_off_run_together_or_too_small_on_a_phone(project, year, tab):
    share = '{"rate": 0.9, "low": 0.8, "high": 0.95}'
    rates = ", ".join(f'"{name}": {share}' for name in ("agreement", "true_pass", "true_fail"))
    detail = f'{{"judges": [{{"name": "cheap", "model": "claude-haiku-5-5", {rates}, "kappa": 0.8, "errors": 0}}]}}'
    with db.connect(find_project()) as history:
        judge_checks.save(
            history, judge_checks.JudgeCheckRow("j", "calibration", "2027-01-01", "j", "pass", "", detail)
        )
    tab.resize(360, 700, touch=True)
    tab.open(written(project))

    def boxes(selector):
        return tab.value(f"[...document.querySelectorAll('{selector}')].map(e => e.getBoundingClientRect().toJSON())")

    assert tab.value("document.documentElement.scrollWidth") == 360
    assert max(box["right"] for box in boxes("td, th")) <= tab.box("#judge")["right"]
    dates = sorted((box["left"], box["right"]) for box in boxes("#trend .date"))
    assert len(dates) == 4 and all(one[1] < other[0] for one, other in pairwise(dates))
    assert min(box["height"] for box in boxes("nav a, #now a, figcaption a, .case > a, .columns a, summary")) >= 32


def test_users_text_stays_text_and_nothing_is_loaded(project, agent, tab):
    odd = "50% <b>\"odd\" 'id' &run=é+#"
    project.cases(case(odd, input="q", tags=["it's <a> tag"]), case("down"))
    says(agent)
    project("run", code=0)
    project.commit("<img src=x onerror='window.owned=1'>")
    says(agent, q=HOSTILE + "w" * 500, down={}, extra={"model": HOSTILE, "tool_calls": [{"name": HOSTILE}]})
    project("run", code=1)
    page = written(project)
    assert not {*"\x00\x1b\x0b\ufffe\u202e"} & {*page.read_text()}
    tab.resize(360, 700)
    tab.open(page)
    tab.click("#now .named")
    tab.reload()
    assert tab.text(f"{PANEL} h2") == f"fail {odd}" and "</script><script>window.owned=1" in tab.text(PANEL)
    assert tab.value("[window.owned, document.scripts.length, document.images.length]") == [None, 1, 0]
    assert tab.value("document.documentElement.scrollWidth") <= 360
    assert tab.value(f"(panel => panel.scrollWidth == panel.clientWidth)(document.querySelector('{PANEL}'))")
    for scheme, light in (("dark", False), ("light", True)):
        tab.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        red = int(re.search(r"\d+", tab.value("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red > 128) == light
    fetched = [each["request"]["url"] for each in tab.heard("Network.requestWillBeSent")]
    assert [url for url in fetched if not url.startswith("data:")] == [page.as_uri()]
