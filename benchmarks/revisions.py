"""How often `compare` and `bisect` are right on an agent that slips, and how many calls they take.

    python benchmarks/revisions.py [--trials 200] [--seed 1]     # the commands' decision code, in this process
    python benchmarks/revisions.py --cli --trials 3              # through the commands, on real git repositories
    python benchmarks/revisions.py --time                        # both commands, at the usual size and ten times that

The agent passes each attempt by chance, 93% of the time unless a row says otherwise. No case has a record.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from noise import PROFILES, draw_chances

from tracegold.gate import Fraction
from tracegold.revisions import pairs
from tracegold.revisions.search import Search, SearchResult

STEADY = 0.93


def compare(chances_a, chances_b, dice, repeat=1):
    """Whether the comparison is red, the cases that it calls broken, and its calls a case."""
    marks = {name: ([], []) for name in chances_a}
    due = dict.fromkeys(marks, repeat)
    while due:
        for name, target in due.items():
            for side, chance in zip(marks[name], (chances_a[name], chances_b[name]), strict=True):
                side += ["pass" if dice.random() < chance else "fail" for _ in range(target - len(side))]
        cases = {name: pairs.CasePair(*(pairs.SideAttempts(tuple(side)) for side in marks[name])) for name in marks}
        decision = pairs.decide(cases, repeat)
        due = decision.try_again
    broken = [name for name, case in decision.cases.items() if case.group == "broken"]
    return bool(broken or decision.set_worse), broken, fmean(len(a) + len(b) for a, b in marks.values())


def compare_row(label, draw, trials, dice, repeat=1):
    equal, broke, halved, fifth = [], [], [], []
    for _ in range(trials):
        chances = draw()
        victim = dice.choice(list(chances))
        equal.append(compare(chances, chances, dice, repeat))
        _, named, calls = compare(chances, chances | {victim: 0}, dice, repeat)
        broke.append((victim in named, calls))
        halved.append(victim in compare(chances, chances | {victim: chances[victim] / 2}, dice, repeat)[1])
        fifth.append(compare(chances, {name: 0.8 * chance for name, chance in chances.items()}, dice, repeat)[0])
    rates = [fmean(red for red, *_ in equal), fmean(named for named, _ in broke), fmean(halved), fmean(fifth)]
    calls = f"{fmean(each[2] for each in equal):.2f} | {fmean(calls for _, calls in broke):.2f}"
    print(f"| {label} | {' | '.join(f'{rate:.1%}' for rate in rates)} | {calls} |")


def bisect(dice, commits=64, before=STEADY, after=0.0, record=(0, 0), outside=False):
    """Whether the search is right, whether it blames a commit wrongly, its calls, and its starts of the agent."""
    culprit = 0 if outside else dice.randint(1, commits)
    search = Search("0", {str(n): [str(n - 1)] for n in range(1, commits + 1)}, Fraction(*record))
    running = None
    starts = 0
    while not isinstance(step := search.next_step(running), SearchResult):
        starts += step != running
        running = step
        search.add(step, passed=dice.random() < (before if int(step) < culprit else after))
    is_right = (step.cause, step.commits) == (("outside", []) if outside else ("commit", [str(culprit)]))
    return is_right, step.cause == "commit" and not is_right, search.attempts, starts


def in_process(trials, dice):
    print("| compare | Equal: red | Broken: named | Halved: named | A fifth worse: red | Calls, equal | Broken |")
    for size, repeat in ((60, 1), (60, 3), (20, 1), (600, 1)):
        chances = {f"case-{n}": STEADY for n in range(size)}
        compare_row(f"{size} cases, --repeat {repeat}", chances.copy, trials, dice, repeat)
    for name in ("gpt-5-telecom", "opus-4.5-retail"):
        compare_row(name, lambda name=name: draw_chances(*PROFILES[name], 60, dice), trials, dice)
    print("\n| bisect | Right | Wrong commit | Calls | Starts |")
    variants = {
        "64 commits": {},
        "A record of 93 of 100": {"record": (93, 100)},
        "A stale record of 100 of 100": {"record": (100, 100)},
        "640 commits": {"commits": 640},
        "Broken, it still passes 7%": {"after": 0.07},
        "The agent slips 25%": {"before": 0.75},
        "The case only halved": {"after": STEADY / 2},
        "The good end fails too": {"outside": True},
        "Halved at the good end too": {"outside": True, "after": STEADY / 2},
    }
    for label, world in variants.items():
        right, wrong, calls, starts = map(fmean, zip(*(bisect(dice, **world) for _ in range(trials)), strict=True))
        print(f"| {label} | {right:.1%} | {wrong:.1%} | {calls:.1f} | {starts:.1f} |")


AGENT = """import os, random
BROKEN = {broken!r}  # {note}
def answer(question):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(question + "\\n")
    with open(os.environ["CALLS"]) as calls:
        luck = random.Random(f"{{os.environ['SEED']}} {{question}} {{calls.read().split().count(question)}}").random()
    return "right" if question != BROKEN and luck < {steady} else "wrong"
"""


def through_cli(command, size, seed, *, is_broken=True):
    """Run a command on a new repository. Returns whether it was right, its calls, and its CPU and wall seconds."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "repo")
        (root / "evals").mkdir(parents=True)
        calls = Path(folder, "calls")

        def git(*args):
            who = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
            return subprocess.check_output(["git", *who, *args], cwd=root, text=True).strip()

        cases, commits = (size, 1) if command == "compare" else (1, size)
        lines = [json.dumps({"id": f"case-{n}", "input": f"case-{n}", "must_include": "right"}) for n in range(cases)]
        (root / "evals/cases.jsonl").write_text("\n".join(lines) + "\n")
        (root / "tracegold.toml").write_text('[agent]\npython = "agent:answer"\n')
        (root / ".env").write_text(f"CALLS={calls}\nSEED={seed}\n")
        git("init", "-q", "-b", "main")
        culprit = random.Random(seed).randint(1, commits)
        for n in range(commits + 1):
            broken = "case-0" if is_broken and n >= culprit else ""
            (root / "agent.py").write_text(AGENT.format(broken=broken, note=n, steady=STEADY))
            git("add", "-A")
            git("commit", "-qm", f"Change {n}")
        args = ["HEAD~1", "HEAD"] if command == "compare" else ["case-0", "--good", f"HEAD~{commits}"]
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "tracegold", command, *args, "--json"], cwd=root, capture_output=True
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.perf_counter() - wall
        said = json.loads(done.stdout)
        if command == "compare":
            is_right = (done.returncode, said["broken"]) == ((1, ["case-0"]) if is_broken else (0, []))
        else:
            is_right = said["commit"] == git("rev-parse", f"HEAD~{commits - culprit}")
        return is_right, len(calls.read_text().split()), *seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cli", action="store_true")
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()
    if args.time:
        for command, size in (("compare", 60), ("compare", 600), ("bisect", 64), ("bisect", 640)):
            right, calls, cpu, wall = through_cli(command, size, args.seed)
            print(f"{command} {size}: right {right}, {calls} calls, {cpu:.1f} s of CPU, {wall:.1f} s")
    elif args.cli:
        for command, size, is_broken in (("compare", 60, False), ("compare", 60, True), ("bisect", 64, True)):
            done = [through_cli(command, size, args.seed + n, is_broken=is_broken) for n in range(args.trials)]
            right = sum(each[0] for each in done)
            print(f"{command}, broken {is_broken}: {right} of {len(done)} right, {fmean(d[1] for d in done):.1f} calls")
    else:
        in_process(args.trials, random.Random(args.seed))


if __name__ == "__main__":
    main()
