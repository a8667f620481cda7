"""How often the gate cries wolf, and what it catches, on agents as unsteady as real ones.

    python benchmarks/noise.py [--teams 100] [--seed 1]      # the gate and other rules, in this process
    python benchmarks/noise.py --variants                    # the gate on other sets, histories and agents
    python benchmarks/noise.py --by-profile                  # and on profiles that it was not tuned on
    python benchmarks/noise.py --decline                     # a drop spread over 100 nights
    python benchmarks/noise.py --cli --teams 8               # through the command, about 70 runs a team
    python benchmarks/noise.py --time                        # deciding, on ten years of history

Each case passes with its own chance, drawn from a beta distribution fitted to a profile's pass^1 and pass^2, and
conditioned on the one pass that got the case promoted. Cases that pass less than half the time are left out, since a
team would mark them known_failing. A team first runs its unchanged agent for some nights. Each trial then starts from a
copy of that history. An alarm is exit code 1, and it names a case on a line that starts with FAIL.

The luck of each attempt is drawn before the night, so every rule meets the same agent, and `--cli` must print the
same figures as the gate in this process. Its command comes from TRACEGOLD.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from history import CASES, generate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes.server import Server
from tracegold import gate
from tracegold.history import db, results, runs
from tracegold.history.track_records import OLDER_RUNS
from tracegold.project import Project
from tracegold.records import Answer, Check

LEADERBOARD = {  # pass^1 and pass^2, as the tau2-bench leaderboard (Sierra) publishes them.
    "opus-4.5-airline": (0.840, 0.777),
    "gpt-5.2-telecom": (0.897, 0.825),
    "gpt-5-telecom": (0.958, 0.920),
    "opus-4.5-retail": (0.796, 0.674),
}
INVENTED = {"steady": (0.985, 0.972), "even": (0.880, 0.780), "two-humped": (0.750, 0.700), "weak": (0.700, 0.560)}
PROFILES = LEADERBOARD | INVENTED
UNCHANGED_TRIALS, CHANGED_TRIALS, WEEK, DECLINE_NIGHTS = 12, 4, 7, 100
THE_SET = "(the set)"


class World(NamedTuple):
    """What a team has to work with."""

    cases: int = 60
    nights: int = 14
    baseline: int = 0  # Attempts a case in a baseline file. With one, no history is kept.
    judge_wrong: float = 0
    timeouts: float = 0
    slips: bool = True


VARIANTS = {
    "60 cases, 14 nights": World(),
    "10 cases": World(cases=10),
    "300 cases": World(cases=300),
    "3 nights of history": World(nights=3),
    "A baseline file alone, 10 attempts a case": World(nights=0, baseline=10),
    "A judge wrong 1 time in 20": World(judge_wrong=0.05),
    "1% of calls time out": World(timeouts=0.01),
    "An agent that never slips": World(slips=False),
}


def draw_chances(first, second, cases, dice):
    size = first * (1 - first) / (second - first**2) - 1
    draws = iter(lambda: dice.betavariate(first * size + 1, (1 - first) * size), None)
    kept = islice((chance for chance in draws if chance >= 0.5), cases)
    return {f"case-{n}": chance for n, chance in enumerate(kept)}


class Night:
    """The agent for one run. `ask` gives pass, fail or error."""

    def __init__(self, chances, world, dice):
        self.chances, self.world, self.calls = chances, world, Counter()
        self.luck = {name: [dice.random() for _ in range(gate.MOST_ATTEMPTS)] for name in chances}

    def ask(self, name):
        luck = self.luck[name][self.calls[name]]
        self.calls[name] += 1
        if luck >= 1 - self.world.timeouts:
            return "error"
        right, wrong = self.chances[name], self.world.judge_wrong
        passes = right * (1 - wrong) + (1 - right) * wrong
        return "pass" if luck < passes * (1 - self.world.timeouts) else "fail"


# A rule takes a night and the history so far. It returns what its alarm names, or None, and the new history.


def any_failure(night, history):
    return [name for name in night.chances if night.ask(name) != "pass"] or None, history


def three_tries(night, history):
    return [name for name in night.chances if all(night.ask(name) != "pass" for _ in range(3))] or None, history


def majority_of_five(night, history):
    return [name for name in night.chances if sum(night.ask(name) == "pass" for _ in range(5)) < 3] or None, history


def rate_down_five_points(night, rates):
    """Against the mean of the quiet nights. Its alarm is taken to name every case that failed."""
    failed = [name for name in night.chances if night.ask(name) != "pass"]
    rate = 1 - len(failed) / len(night.chances)
    if rates and rate < fmean(rates) - 0.05:
        return failed, rates
    return None, [*(rates or []), rate]


def the_gate(night, history):
    """The real `gate.decide`. The history is each case's runs, newest first."""
    history = history or dict.fromkeys(night.chances, ())
    records = {name: track_record(past) for name, past in history.items()}
    seen = {name: Counter() for name in records}
    evidence, due = {}, list(records)
    while due:
        for name in due:
            said = seen[name]
            said[night.ask(name)] += 1
            evidence[name] = gate.Evidence(records[name], said["pass"], said["fail"], said["error"])
        decision = gate.decide(evidence, tries_used=night.calls.total() - len(records))
        due = decision.try_again
    failed = [name for name, case in decision.cases.items() if case.outcome == "fail"]
    alarm = [*failed, THE_SET] if decision.set_worse else failed or None
    if night.world.baseline:
        return alarm, history
    added = {
        name: (gate.PastRun(*evidence[name].fraction, case.outcome == "fail"), *history[name])
        for name, case in decision.cases.items()
        if case.outcome == "fail" or not (case.outcome == "error" or decision.set_worse)
    }
    return alarm, history | added


def track_record(past):
    """What `history.track_records` reads from the database. `--cli` checks that the two agree."""
    counted = [run for run in past[gate.RECENT_RUNS :] if not run.failed]
    ends = [gate.TrackRecord(recent=end).total for end in (counted[:OLDER_RUNS], counted[-OLDER_RUNS:])]
    return gate.TrackRecord(max(ends, key=lambda end: end.passes / max(end.attempts, 1)), past[: gate.RECENT_RUNS])


def baseline_history(night):
    passes = {name: sum(night.ask(name) == "pass" for _ in range(night.world.baseline)) for name in night.chances}
    return {name: (gate.PastRun(passed, night.world.baseline),) for name, passed in passes.items()}


class Command:
    """The rule that `tracegold run` applies. The history is a repository, copied for each night."""

    def __init__(self, stack):
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = stack.enter_context(Server(self.reply))
        self.numbers = count()

    def reply(self, request):
        said = "right" if self.night.ask(request.json["input"]) == "pass" else "wrong"
        return {"output": said, "tool_calls": [], "model": "unsteady"}

    def __call__(self, night, history):
        self.night = night
        folder = self.scratch / str(next(self.numbers))
        git = ["git", "-C", folder, "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        if history:
            shutil.copytree(history, folder)
        else:
            (folder / "evals").mkdir(parents=True)
            cases = ({"id": name, "input": name, "must_include": "right"} for name in night.chances)
            (folder / "evals/cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
            subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
            subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "work"], check=True)
        env = {"PATH": os.environ["PATH"], "AGENT_URL": self.server.url}
        program = os.environ.get("TRACEGOLD", "tracegold")
        done = subprocess.run([program, "run"], cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise SystemExit(f"exit {done.returncode}: {done.stderr.strip()[-300:]}")
        return re.findall(r"^FAIL +(\S+)", done.stdout, re.MULTILINE) if done.returncode else None, folder


class Team:
    """An agent, and its history under one rule."""

    def __init__(self, rule, moments, world, dice):
        self.rule, self.world, self.dice = rule, world, dice
        self.chances = draw_chances(*moments, world.cases, dice)
        if not world.slips:
            self.chances = dict.fromkeys(self.chances, 1)
        steadiest = max(self.chances, key=self.chances.get)
        self.steady = [name for name, chance in self.chances.items() if chance >= 0.9] or [steadiest]
        self.history = baseline_history(Night(self.chances, world, dice)) if world.baseline else None
        for _ in range(world.nights):
            _, self.history = rule(Night(self.chances, world, dice), self.history)

    def trial(self, *changes):
        """The alarm of each night on a copy of the history, given each night's changed chances."""
        history, alarms = self.history, []
        for change in changes:
            night = Night(self.chances | change, self.world, self.dice)
            alarm, history = self.rule(night, history)
            alarms.append(alarm)
            self.calls = night.calls.total()
        return alarms

    def named(self, chance, nights):
        """For each night, whether the alarm names a steady case whose chance has fallen to this."""
        name = self.dice.choice(self.steady)
        return [name in (alarm or ()) for alarm in self.trial(*[{name: chance}] * nights)]

    def scaled(self, share):
        return {name: share * chance for name, chance in self.chances.items()}


def sudden_changes(team):
    for _ in range(UNCHANGED_TRIALS):
        yield "False alarms", team.trial({}) != [None]
        yield "Calls a case", team.calls / team.world.cases
    for _ in range(CHANGED_TRIALS):
        yield "One case broken", team.named(0, 1) == [True]
        yield "All a fifth worse", team.trial(team.scaled(0.8)) != [None]
    yield "One halved, in a week", any(team.named(0.5, WEEK))
    yield "Broken, red all week", all(team.named(0, WEEK))


def slow_declines(team):
    steps = [(night + 1) / DECLINE_NIGHTS for night in range(DECLINE_NIGHTS)]
    name = team.dice.choice(team.steady)
    start = team.chances[name]
    alarms = team.trial(*({name: start + (0.5 - start) * step} for step in steps))
    yield "One case sinks to a half: named", any(name in (alarm or ()) for alarm in alarms)
    yield "The others: the set trips", any(THE_SET in (alarm or ()) for alarm in alarms)
    alarms = team.trial(*(team.scaled(1 - 0.2 * step) for step in steps))
    yield "All sink by a fifth: the set trips", any(THE_SET in (alarm or ()) for alarm in alarms)
    yield "Red nights in their last week", fmean(alarm is not None for alarm in alarms[-WEEK:])


def measure(make_rule, profiles, world, options):
    """The mean of each figure, over the teams of these profiles."""
    seen = defaultdict(list)
    for profile in profiles:
        for number in range(options.teams):
            with ExitStack() as stack:
                dice = random.Random(f"{options.seed} {profile} {number}")
                team = Team(make_rule(stack), PROFILES[profile], world, dice)
                for figure, value in (slow_declines if options.decline else sudden_changes)(team):
                    seen[figure].append(value)
    return {figure: fmean(values) for figure, values in seen.items()}


def rows(options):
    """The name of each row of the table, and the function that measures it."""

    def row(rule, profiles=options.profile, world=VARIANTS["60 cases, 14 nights"]):
        return partial(measure, rule if rule is Command else lambda _: rule, profiles, world, options)

    if options.variants:
        return {name: row(the_gate, world=world) for name, world in VARIANTS.items()}
    if options.decline:
        return {"The gate": row(the_gate)}
    if options.cli:
        return {"tracegold run": row(Command), "The gate": row(the_gate)}
    if options.by_profile:
        return {name: row(the_gate, [name]) for name in PROFILES}
    return {
        "Any failure": row(any_failure),
        "Up to three tries": row(three_tries),
        "Majority of five": row(majority_of_five),
        "Pass rate down 5 points": row(rate_down_five_points),
        "The gate": row(the_gate),
    }


def time_deciding():
    """The CPU time of all the gate's work in a run where a tenth of 60 cases break, after ten years of nights."""
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), 3650)
        with db.connect(Project(Path(folder))) as history:
            timed = [decide_one_run(history) for _ in range(9)]
    print(f"deciding: {1000 * median(seconds for seconds, _ in timed):.0f} ms, in {timed[0][1]} rounds")


def decide_one_run(history):
    gate._odds_of_halving.cache_clear()
    gate.log_likelihood.cache_clear()
    broken = {case.id for case in CASES[3::10]}
    seconds = []
    with runs.start(history, CASES, runs.Options(confirm=True, judge=False)) as run:
        due = [(case, 1) for case in CASES]
        while due:
            for case, number in due:
                check = Check(name="must_call", status="fail" if case.id in broken else "pass")
                run.save_answer(case.id, number, Answer(output="Done.").model_dump(), [check])
            started = time.process_time()
            due = results.settle(run, close=False).try_again
            seconds.append(time.process_time() - started)
        assert all(record.total.passes for record in run.track_records.values())
    return sum(seconds), len(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--teams", type=int, default=100, help="for each profile")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--profile", nargs="+", choices=PROFILES, default=list(LEADERBOARD))
    mode = parser.add_mutually_exclusive_group()
    for flag in ("--variants", "--by-profile", "--decline", "--cli", "--time"):
        mode.add_argument(flag, action="store_true")
    options = parser.parse_args()
    if options.time:
        time_deciding()
        return
    for number, (name, work) in enumerate(rows(options).items()):
        figures = work()
        if not number:
            print(f"| | {' | '.join(figures)} |\n|---|{'--:|' * len(figures)}")
        cells = [f"{mean:.3f}" if figure == "Calls a case" else f"{mean:.1%}" for figure, mean in figures.items()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
