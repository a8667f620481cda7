"""How `promote` and `import` grow with their input. Run: python benchmarks/promote.py

Each figure is the CPU time of one whole command, start-up included, in a scratch project with no agent or judge.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TRACE = "a" * 32
RANDOM = random.Random(0)


def question() -> str:
    number = RANDOM.randrange(10**6, 10**7)
    return f"I'm Maria Okonkwo, maria{number}@gmail.com. Order {number} never came, and I paid $39.90 for the kettle."


def tracegold(folder: Path, *args: str) -> float:
    ours = ("AGENT_", "ANTHROPIC_", "LANGFUSE_", "LF_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "tracegold", *args], cwd=folder, env=env, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def promote(folder: Path, turns: int = 10, cases: int = 100, filler: int = 0) -> float:
    messages = [{"role": role, "content": question()} for _ in range(turns // 2) for role in ("user", "assistant")]
    messages.append({"role": "user", "content": question() + "a1-" * (filler // 3)})
    root = {"id": "1", "traceId": TRACE, "type": "SPAN", "startTime": "2027-01-01T00:00:00Z", "name": "support"}
    root |= {"input": json.dumps({"messages": messages}), "output": "I am unable to help."}
    (folder / "rows.jsonl").write_text(json.dumps(root))
    (folder / "evals").mkdir()
    lines = (json.dumps({"id": f"case-{n}", "input": question(), "must_call": "refund"}) for n in range(cases))
    (folder / "evals/cases.jsonl").write_text("\n".join(lines))
    tracegold(folder, "export", "--from", "rows.jsonl")
    return tracegold(folder, "promote", TRACE, "--must-include", "refund", "--yes")


def import_csv(folder: Path, rows: int) -> float:
    (folder / "a.csv").write_text("input;expected\n" + "".join(f"{question()};A refund\n" for _ in range(rows)))
    return tracegold(folder, "import", "a.csv")


WORK = [
    ("promote, earlier turns", promote, "turns", 20),
    ("promote, cases in the set", promote, "cases", 1000),
    ("promote, bytes in one line", promote, "filler", 500_000),
    ("import, rows", import_csv, "rows", 200),
]

if __name__ == "__main__":
    for label, work, size, usual in WORK:
        figures = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                (Path(scratch) / "tracegold.toml").touch()
                figures.append(f"{usual * scale:>9,}: {work(Path(scratch), **{size: usual * scale}):6.2f} s")
        print(f"{label:28}", *figures, flush=True)
