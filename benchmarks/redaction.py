"""Recall, over-redaction and speed of `tracegold redact --mask`, and its time on hostile lines.

    python benchmarks/redaction.py DATA [--half tuned|unseen]
    python benchmarks/redaction.py --hostile

DATA is a folder with conversations.jsonl and pii.jsonl, as docs/benchmarks.md describes them.
"""

import argparse
import hashlib
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import score

HOSTILE = ["a", "1", "a1-", "a.", "a@", "1 ", "1-", "+1 (", "\\", "%25", "name: ", "sk-", "eyJ"]
HOSTILE += ["John ", "12 Oak ", "password="]  # Lines full of values.
HOSTILE += ["4821 ", "one ", "王小明住在", "路1号", "Agent: PIN?\nUser: 482\n"]


def redact(records, *flags):
    """The redacted records, and the CPU seconds of the whole process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        command = [sys.executable, "-m", "tracegold", "redact", *flags]
        output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True, cwd=folder).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return list(map(json.loads, output.splitlines())), sum(after[:2]) - sum(before[:2])


def half_of(row):
    """Rows of one template, document or task stay together."""
    group = row["group"] if "group" in row else [row["domain"], row["task_id"]]
    return "unseen" if hashlib.sha256(str(group).encode()).digest()[0] % 2 else "tuned"


def without_tools(row):
    said = [turn for turn in row["messages"] if turn["role"] != "tool" and turn.get("content")]
    messages = [{"role": turn["role"], "content": turn["content"]} for turn in said]
    text = score.flatten(messages)
    personal = {kind: [v for v in values if score.whole(v).search(text)] for kind, values in row["personal"].items()}
    return row | {"messages": messages, "personal": personal}


def accuracy(folder, half):
    conversations, texts = (
        [row for row in score.load(folder / name).values() if half in (None, half_of(row))]
        for name in ("conversations.jsonl", "pii.jsonl")
    )
    for name, rows, field in [
        ("conversations", conversations, "messages"),
        ("without tool traffic", list(map(without_tools, conversations)), "messages"),
        ("free text", texts, "text"),
    ]:
        records = [{"id": row["id"], field: row[field]} for row in rows]
        redacted, seconds = redact(records, "--mask")
        assert [record["id"] for record in redacted] == [row["id"] for row in rows]
        result = score.report(map(score.score_row, rows, redacted))
        speed = sum(len(score.flatten(row[field]).encode()) for row in rows) / seconds / 1000
        print(
            f"{name}: {result['n']} values, recall {result['recall']:.1%}, strict {result['strict']:.1%}, "
            f"words lost {result['over']:.2%}, {speed:.0f} KB per CPU second"
        )
        kinds = {kind: rates for kind, rates in result["kinds"].items() if kind in (*score.CORE, "dob", "password")}
        print("   ", ", ".join(f"{kind} {rates['recall']:.0%} of {rates['n']}" for kind, rates in kinds.items()))
    for size in (len(conversations) // 10, len(conversations)):
        records = [row["messages"] for row in conversations[:size]]
        print(
            f"{size} conversations ({len(json.dumps(records)) // 1000} KB), with start-up: {redact(records)[1]:.2f} s"
        )
    longest = max(conversations, key=lambda row: len(json.dumps(row["messages"])))["messages"]
    print(f"longest conversation ({len(json.dumps(longest)) // 1000} KB), with start-up: {redact([longest])[1]:.2f} s")


def hostile():
    lines = {repr(unit): lambda size, unit=unit: unit * (size // len(unit)) for unit in HOSTILE}
    lines["distinct values"] = lambda size: " ".join(f"u{n}@corp.org order A-{n + 10**6}" for n in range(size // 32))
    for name, line in lines.items():
        small, large = (redact([{"text": f"Maria, order 55555. {line(size)}"}])[1] for size in (10**6, 5 * 10**6))
        print(f"{name:16} 1 MB {small:5.1f} s   5 MB {large:5.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--half", choices=["tuned", "unseen"])
    parser.add_argument("--hostile", action="store_true")
    arguments = parser.parse_args()
    if arguments.hostile:
        hostile()
    elif arguments.data:
        accuracy(arguments.data, arguments.half)
    else:
        parser.error("name the data folder, or use --hostile")
