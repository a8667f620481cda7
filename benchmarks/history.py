"""Time the commands that read the history, on a generated year of nightly runs and on ten.

    python benchmarks/history.py [--years 1 10] [--rounds 5]
    python benchmarks/history.py --keep DIR --nights 45      # only write a history, to look at
    python benchmarks/history.py --noise conversations.jsonl

The generated runs have 60 cases, each with an answer, tool calls, checks and verdicts; no model wrote any of it.
`--noise` takes tau-bench trials as JSON Lines with domain, task_id, trial and reward, and diffs every pair of trials.
"""

import argparse
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import combinations, product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes.claude import KEY, FakeClaude
from fakes.server import Server
from tracegold.cases.model import Case
from tracegold.history import db
from tracegold.project import Project
from tracegold.util import clock, files

TOPICS = ["late-parcel", "double-charge", "wrong-size", "damaged-item", "gift-card", "warranty", "address-change"]
TOPICS += ["cancel-order", "invoice-copy", "price-match", "lost-return", "back-order"]
CASES = [
    Case(
        id=f"{topic}-{ask}",
        input=f"About order {50300 + number}: {topic.replace('-', ' ')}. Can you help?",
        must_call=["lookup_order", "create_refund"],
        rubric="The reply states the refunded amount.",
    )
    for number, (topic, ask) in enumerate(product(TOPICS, ["refund", "status", "angry", "no-order-id", "follow-up"]))
]
GOOD = "Sorry about order {}. I have refunded $18.00 to your card, and it should arrive within three days."
BAD = "Sorry about order {}. I have passed it to our support team, and you should hear within three days."
JUDGES = ["claude-haiku-4-5", "claude-haiku-5-5"]


def fails(number, night, nights, dice):
    """Five cases are mended over time, four break for a while, one is flaky, and one breaks on the last night."""
    when = night / nights
    mended = number % 12 == 5 and when < 0.1 + number / 100
    spell = number % 15 == 2 and 0.6 < when < 0.68
    return mended or spell or (number == 8 and dice.random() < 0.25) or (number == 0 and night == nights - 1)


def generate(root, nights):
    dice, start = random.Random(0), datetime.now(UTC).replace(hour=3, minute=0) - timedelta(days=nights)
    with db.connect(Project(root), create=True) as history, db.transaction(history):
        for case in CASES:
            db.insert(history, "case_versions", {"case_hash": case.hash, "body": json.dumps(case.body)})
        for night in range(nights):
            at, judge = clock.stamp(start + timedelta(days=night)), JUDGES[night > nights * 0.3]
            last = night == nights - 1
            run = {"run_id": at[:19] + "Z", "ran_at": at, "agent_model": f"shop-agent-{1 + (night > nights * 0.6)}"}
            run["git_sha"] = hashlib.sha1(str(-1 if last else night // 2).encode()).hexdigest()
            own = {"closed_at": at, "judge": json.dumps({"cheap": {"model": judge}}), "judge_hash": judge}
            db.insert(history, "runs", run | own | {"versions": json.dumps({"prompt": f"v{12 + last}"})})
            for number in range(len(CASES)):
                record(history, run, judge, number, fails(number, night, nights, dice), dice)


def record(history, run, judge, number, failed, dice):
    case, order = CASES[number], str(50300 + number)
    key, seconds = {"run_id": run["run_id"], "case_id": case.id}, dice.lognormvariate(0.5, 0.3)
    about = json.dumps({"tags": ["smoke"] if number % 6 == 0 else ["refunds"]})
    db.insert(history, "run_cases", key | {"position": number, "case_hash": case.hash, "about": about})
    calls = [{"name": "lookup_order", "args": {"order_id": order}, "result": {"total": 18, "status": "lost"}}]
    calls += [{"name": "create_refund", "args": {"order_id": order}, "result": {"refunded": 18}}] * (not failed)
    status, reason = ("fail", "tool not called: create_refund") if failed else ("pass", "It gives $18.00.")
    checks = [{"name": "must_call", "status": status, "detail": reason * failed}]
    answer = {"output": (BAD if failed else GOOD).format(order), "tool_calls": calls, "checks": checks}
    answer = {name: json.dumps(value) for name, value in answer.items()}
    db.insert(
        history, "answers", key | answer | {"attempt": 1, "seconds": seconds, "trace_id": dice.randbytes(16).hex()}
    )
    if not failed:
        call = {"job": run["run_id"], "sent_at": run["ran_at"], "request_key": dice.randbytes(16).hex(), "model": judge}
        call |= {"prompt_hash": "generated", "status": "ok", "input_tokens": 400, "output_tokens": 40}
        call["cost"] = dice.uniform(0.8, 1.2) * (0.0006 if judge == JUDGES[0] else 0.0004)
        verdict = {"attempt": 1, "criterion": case.rubric[0], "rung": "cheap", "model": judge, "verdict": "pass"}
        verdict |= {"reason": reason, "decides": 1, "subject": call["request_key"], "given_at": run["ran_at"]}
        db.insert(history, "verdicts", key | verdict | {"call_id": db.insert(history, "judge_calls", call)})
    tries = 3 if failed and number == 8 else 1
    result = {"passed": not failed, "graded_by": "deterministic" if failed else judge, "reason": reason}
    result |= {"attempts": tries, "extra_attempts": tries - 1, "passes": int(not failed or tries > 1)}
    result |= {"extra_passes": int(tries > 1), "seconds": seconds, "case_hash": case.hash, "status": status}
    result["outcome"] = "flaky" if tries > 1 else status
    db.insert(history, "results", run | key | result)


def tracegold(root, *args):
    """Its output, and the seconds that it took on the clock and on the CPU."""
    began, cpu = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run([sys.executable, "-m", "tracegold", *args], cwd=root, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout, time.perf_counter() - began, sum(os.times()[2:4]) - cpu


def speed(root, nights, rounds):
    if nights:
        generate(root, nights)
    cases = [{"id": case.id, "input": case.input, "rubric": "Says hello.", "tags": ["smoke"]} for case in CASES[:10]]
    (root / "evals").mkdir(exist_ok=True)
    (root / files.CASES).write_text("".join(json.dumps(case) + "\n" for case in cases))
    readers = [["history"], ["history", "--json"], ["show", CASES[0].id], ["diff"], ["report"]] if nights else []
    print(f"{nights * len(CASES):,} rows; the best of {rounds}")
    with Server(lambda request: {"output": "hello"}) as agent, FakeClaude() as judge:
        # The first round fills the verdict cache, so the best is a cached run.
        os.environ.update(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=judge.url)
        (root / files.CONFIG).write_text(f'[agent]\nurl = "{agent.url}"\n')
        for args in [*readers, ["run", "--set", "smoke"]]:
            _, clocks, cpus = zip(*(tracegold(root, *args) for _ in range(rounds)), strict=True)
            size = f"  {(root / files.REPORT).stat().st_size / 1e6:.2f} MB" if args == ["report"] else ""
            print(f"  {' '.join(args):<26} {min(clocks):.2f} s, {min(cpus):.2f} s of CPU{size}")


def noise(root, path):
    trials = [row for line in path.read_text().split("\n") if line and (row := json.loads(line))["domain"] == "airline"]
    with db.connect(Project(root), create=True) as history:
        for row in trials:
            run = {"run_id": f"trial-{row['trial']}", "ran_at": f"2025-01-0{row['trial'] + 1}", "git_sha": "unchanged"}
            db.insert(history, "results", run | {"case_id": row["task_id"], "passed": int(row["reward"])})
    for pair in combinations(sorted({f"trial-{row['trial']}" for row in trials}), 2):
        print(*pair, json.loads(tracegold(root, "diff", *pair, "--json")[0])["paired"]["in_words"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--years", type=int, nargs="+", default=[0, 1, 10])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--nights", type=int, default=45)
    parser.add_argument("--noise", type=Path)
    options = parser.parse_args()
    if options.keep:
        generate(options.keep, options.nights)
        return
    for years in [0] if options.noise else options.years:
        with tempfile.TemporaryDirectory() as folder:
            if options.noise:
                noise(Path(folder), options.noise)
            else:
                speed(Path(folder), 367 * years, options.rounds)


if __name__ == "__main__":
    main()
