"""Check `judge calibrate` against published figures, and its weights and intervals against a known truth.

    python benchmarks/calibration.py DATA_FOLDER [--trials 300]

No model is called. The first part replays the GPT-4 verdicts that the authors of NQ301 recorded (the rows of
DATA_FOLDER/labels.jsonl with `model_labelled_gpt4`) through a loopback stand-in. The second simulates weekly reviews.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes.chat import FakeChat
from fakes.claude import sections, verdict
from tracegold.history.stats import wilson
from tracegold.judge_checks.agreement import VerdictPair, effective_size, measure
from tracegold.judge_checks.weights import PASSES

WEEKS, ANSWERS_A_WEEK, GOOD, RIGHT = 3, 200, 0.85, 0.9


def replay(data):
    rows = [json.loads(line) for line in (data / "labels.jsonl").read_bytes().splitlines()]
    rows = [row for row in rows if row.get("model_labelled_gpt4")]
    recorded = {(row["input"], row["output"]): row["model_labelled_gpt4"] for row in rows}

    def reply(request):
        seen = sections({"messages": request.json["messages"][1:]})
        return json.dumps(verdict(recorded[seen["user"], seen["answer"]], reason="a recorded verdict"))

    with FakeChat(reply) as server, tempfile.TemporaryDirectory() as folder:
        config = f'[judge]\ncheap = {{ model = "recorded-gpt-4", base_url = "{server.base_url}" }}'
        Path(folder, "tracegold.toml").write_text(config)
        Path(folder, "labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = [sys.executable, "-m", "tracegold", "judge", "calibrate", "--labels", "labels.jsonl"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, env={"PATH": os.environ["PATH"]})
    print(done.stdout.partition("\n\n")[2] + f"exit code {done.returncode}")
    print(f"counted directly: {sum(row['human'] == row['model_labelled_gpt4'] for row in rows)} of {len(rows)}\n")


def reviews(chance):
    """All the answers, and the weighted labels that a queue a week draws from them."""
    everything, labels = [], []
    for _ in range(WEEKS):
        truths = [chance.random() < GOOD for _ in range(ANSWERS_A_WEEK)]
        words = [(good, good == (chance.random() < RIGHT)) for good in truths]
        week = [VerdictPair(*("pass" if word else "fail" for word in pair)) for pair in words]
        passes = [mark for mark in week if mark.judge == "pass"]
        labels += [mark for mark in week if mark.judge == "fail"]
        labels += [mark._replace(weight=len(passes) / PASSES) for mark in chance.sample(passes, PASSES)]
        everything += week
    return everything, labels


def simulate(trials):
    chance = random.Random(0)
    drawn = [(measure(everything), labels, measure(labels)) for everything, labels in map(reviews, [chance] * trials)]
    print(f"{trials} trials of {WEEKS} weekly reviews of a judge that is right {RIGHT:.0%} of the time")
    for name, humans in {"agreement": ("pass", "fail"), "true_pass": ("pass",), "true_fail": ("fail",)}.items():
        rows = []
        for truth, labels, found in drawn:
            true = getattr(truth, name).rate
            rate = getattr(found, name)
            marks = [mark for mark in labels if mark.human in humans]
            size = effective_size([mark.weight for mark in marks])
            low, high = wilson(rate.rate * size, size)
            bare = fmean(mark.human == mark.judge for mark in marks)
            rows.append((true, rate.rate, bare, rate.low <= true <= rate.high, low <= true <= high))
        text = "true {:.1%}, weighted {:.1%}, unweighted {:.1%}; our interval holds {:.1%}, Wilson's on Kish's n {:.1%}"
        print(f"{name:10}", text.format(*map(fmean, zip(*rows, strict=True))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=300)
    arguments = parser.parse_args()
    replay(arguments.data)
    simulate(arguments.trials)
