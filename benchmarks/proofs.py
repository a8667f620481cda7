"""Whether `promote` proves what is true, on the agent in tests/fakes/hire.py. Run: python benchmarks/proofs.py [N]

Each bug is traced with N customers, and so is each script with no bug. The agent slips in one attempt of ten.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes import hire

CUSTOMERS = int(sys.argv[1]) if sys.argv[1:] else 4
CONFIG = '[agent]\npython = "hire:answer"\nturns = "each"\n'
REPLAY = f"{CONFIG}replay = true\n"
TOTALS: Counter[str] = Counter()
HITS: Counter[str] = Counter()


class Scratch:
    def __init__(self, root: Path, rows: list) -> None:
        self.root = root
        root.mkdir()
        shutil.copy(hire.__file__, root)
        (root / "tracegold.toml").touch()
        (root / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        self.run("export", "--from", "rows.jsonl")

    def run(self, *args: str, **variables: str) -> str:
        ours = ("AGENT_", "ANTHROPIC_", "LANGFUSE_", "LF_", "OPENAI_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | variables
        command = [sys.executable, "-m", "tracegold", *args]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        if "unexpected" in done.stderr or done.returncode == 2:
            sys.exit(done.stderr)
        return done.stdout

    def promote(self, config: str, *args: str, **variables: str) -> list[str]:
        """The cases that one command adds to an empty set."""
        (self.root / "tracegold.toml").write_text(config)
        shutil.rmtree(self.root / "evals", ignore_errors=True)
        self.run("promote", *args, "--yes", HIRE_SLIPS="0.1", HIRE_SEED=f"{args[0]} {config}", **variables)
        file = self.root / "evals/cases.jsonl"
        return file.read_text().splitlines() if file.exists() else []

    def passes(self, bugs: str) -> int:
        """How many cases pass with these bugs in the agent."""
        lines = self.run("run", "--no-confirm", "--json", HIRE_BUGS=bugs)
        return json.loads(lines)["passed"]


def note(goal: str, hits: int, total: int) -> None:
    HITS[goal] += hits
    TOTALS[goal] += total


def check_cases(scratch: Scratch, cases: list[str], numbers: range) -> None:
    values = [value.lower() for number in numbers for value in hire.personal_values(hire.customer(number))]
    note(
        "cases that hold a customer's value", sum(any(v in case.lower() for v in values) for case in cases), len(cases)
    )
    if cases:
        note("cases that the do-nothing agent passes", scratch.passes("deaf"), len(cases))


def bug(folder: Path, name: str, numbers: range) -> None:
    script, turn = hire.BUGS[name]
    sessions = [hire.traces(script, number, [name]) for number in numbers]
    scratch = Scratch(folder / name, [row for _, rows in sessions for row in rows])
    ids = [each[turn] for each, _ in sessions]
    for goal, config, hides in [
        ("with replay", REPLAY, ""),
        ("without replay", CONFIG, ""),
        ("without replay or results", CONFIG, "1"),
    ]:
        proven = scratch.promote(config, *ids, HIRE_BUGS=name, HIRE_HIDES_RESULTS=hides)
        note(f"unfixed bugs proven, {goal}", len(proven), len(ids))
    cases = scratch.promote(REPLAY, *ids)
    note("fixed bugs that became cases", len(cases), len(ids))
    if cases:
        note("cases that pass with their bug back", scratch.passes(name), len(cases))
    check_cases(scratch, cases, numbers)


def good(folder: Path, numbers: range) -> None:
    sessions = [hire.traces(script, number) for script in hire.SCRIPTS for number in numbers]
    scratch = Scratch(folder / "good", [row for _, rows in sessions for row in rows])
    ids = [each for turns, _ in sessions for each in turns]
    cases = scratch.promote(REPLAY, *ids, "--good")
    note("good turns that became cases", len(cases), len(ids))
    note("of them that pass a run", scratch.passes(""), len(cases))
    check_cases(scratch, cases, numbers)


def cpu_on_twenty_turns(folder: Path) -> float:
    hire.SCRIPTS["long"] = ["{hello}", *["What did hire {hire} cost?"] * 16, *hire.SCRIPTS["cancel"][1:4]]
    ids, rows = hire.traces("long", 0, ["wrong_reason"])
    scratch = Scratch(folder / "long", rows)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert scratch.promote(REPLAY, ids[-1])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for place, each in enumerate(hire.BUGS):
            bug(Path(temporary), each, range(place * CUSTOMERS, (place + 1) * CUSTOMERS))
        good(Path(temporary), range(CUSTOMERS))
        for goal, total in TOTALS.items():
            print(f"{goal:50}{HITS[goal]:4} of {total}")
        print(f"CPU for a fix after 20 turns, with the agent's own: {cpu_on_twenty_turns(Path(temporary)):.2f} s")
