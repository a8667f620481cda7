import re
import sqlite3
from pathlib import Path
from unittest.mock import ANY

from hypothesis import given
from hypothesis import strategies as st

from fakes.claude import CHEAP
from histories import case, says, write
from tracegold.history import case_history, db, timeline
from tracegold.project import Project
from tracegold.util import files

PAGE = (Path(__file__).parents[2] / "docs/database.md").read_text()
RECIPES = dict(re.findall(r"(?s)### ([^\n]+)\n.*?```sql\n(.*?)```", PAGE))
PASS_2 = "The score and pass^2 of each repeated run"
SCHEMA = files.bundled("schema.sql").read_text()


def test_every_recipe_gives_the_right_rows(project, agent, claude):
    project.cases(
        case("breaks", tags="smoke"), case("wobbles"), case("stuck"), case("fine", rubric="Ok.", tags="smoke")
    )
    good = project.commit()[:7]
    says(agent, stuck="no")
    project("run", code=1)
    bad = project.commit()[:7]
    says(agent, breaks="no way", wobbles=["no"] + ["yes"] * 9, stuck={"output": None}, extra={"model": "m2"})
    project("run", "--confirm", code=1)
    project.sql(
        """INSERT INTO verdicts (run_id, case_id, attempt, criterion, rung, model, verdict, subject, given_at)
        SELECT run_id, case_id, attempt, criterion, 'human', 'human', 'pass', subject, given_at FROM verdicts"""
    )
    assert len(RECIPES) == PAGE.count("```sql")
    assert {title: project.sql(query) for title, query in RECIPES.items()} == {
        "The plainest count": [(ANY, 4, 3), (ANY, 4, 1)],
        "The last ten full runs": [(ANY, bad, 1, 4, 1, 25.0), (ANY, good, 3, 4, 0, 75.0)],
        "The pass rate by model": [("m1", 1, 75.0), ("m2", 1, 25.0)],
        "What is broken, and since which commit": [("breaks", good, bad, 1, 'missing phrase: "yes"')],
        "The flakiest cases": [("wobbles", 1, 2)],
        PASS_2: [],
        "Cases that have never passed": [("stuck", 1)],
        "The commonest errors": [(ANY, 1)],
        "The latest run by tag": [("smoke", 1, 2)],
        "What the broken cases answered when they broke": [("breaks", "no way")],
        "The slowest cases of the last week": [(ANY, ANY)] * 3,
        "Spend by month": [(ANY, CHEAP, 1, ANY)],
        "The judges against your reviews": [("cheap", CHEAP, 1, 1, 100.0)],
    }


def test_the_recipe_for_repeats(project, agent):
    project.cases(case("a"))
    says(agent, a=["yes", "no", "yes", "yes"])
    project("run", "--repeat", 4, code=1)
    assert project.sql(RECIPES[PASS_2]) == [(ANY, ANY, 0.5)]


def test_the_page_names_every_table_and_view():
    assert [name for name in re.findall(r"(?:TABLE|VIEW) IF NOT EXISTS (\w+)", SCHEMA) if f"`{name}`" not in PAGE] == []


def test_regressions_holds_a_case_until_it_is_fixed_or_gone(project):
    write(project, lasting="PFFF", mended="PFFP", deleted="PFF", never="FFFF", outage="PPFE", again="PFPF")
    assert project.sql("SELECT case_id, last_good_run, run_id, failing_runs FROM regressions ORDER BY case_id") == [
        ("again", "r2", "r3", 1),
        ("lasting", "r0", "r1", 3),
        ("outage", "r1", "r2", 1),
    ]


RESULT = st.tuples(
    st.sampled_from([("pass", 3), ("pass", 3), ("fail", 0), ("fail", 1), ("error", 0)] * 4 + [("flaky", 2)]),
    st.sampled_from(["one"] * 4 + ["two", "unknown", None]),
    st.sampled_from(["form"] * 6 + ["edited", None]),
    st.sampled_from(["main"] * 6 + ["branch", "trial"]),
)


@given(st.lists(RESULT, min_size=3, max_size=30))
def test_the_views_agree_with_the_commands(results):
    history = sqlite3.connect(":memory:", factory=db.Database)
    history.project = Project(Path())
    history.row_factory = sqlite3.Row
    history.executescript(SCHEMA)
    for n, ((outcome, passes), sha, form, line) in enumerate(results):
        run = {"run_id": f"r{n}", "ran_at": f"{n:03}", "git_sha": sha}
        db.insert(history, "runs", run | {"closed_at": "", "line": line, "scope": "all" if line == "main" else line})
        own = {"outcome": outcome, "passed": outcome == "pass", "passes": passes, "attempts": 3, "case_hash": form}
        db.insert(history, "results", run | own | {"case_id": "a"})
    last = next(case_history.decided(case_history.on_main_line(history, "a")), None)
    broke = case_history.standing_break(history, last) if last and last.outcome == "fail" else None
    flaky = [tuple(row) for row in history.execute("SELECT case_id, passes, attempts FROM flaky_cases")]
    assert bool(flaky) == case_history.has_slipped(history, "a")
    assert not (flaky and last.outcome == "fail")
    assert flaky == case_history.least_steady(history, timeline.by_id(history, "r0"))
    assert db.value(history, "SELECT run_id FROM regressions") == (
        broke.first_fail.run_id if broke and not case_history.is_edited(*broke) else None
    )
    history.close()
