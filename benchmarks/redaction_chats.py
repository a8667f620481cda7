"""What `tracegold redact --mask` leaves in support chats and forms, and how many harmless inputs it changes.

    python benchmarks/redaction_chats.py DATA [--half tuned|unseen] [--command PATH]

DATA is a folder with personal.jsonl and harmless.jsonl, as docs/benchmarks.md describes them. Only counts are printed.
A name has leaked if any word of it is left. Any other value has leaked only if all of it is left.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from score import PLACEHOLDER

UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
NO_NAME = """the and name first last full mrs miss sir mam madam this its yes for with number ssn card von van der den
del los las des dos das les ok okay sure here dra san""".split()  # noqa: SIM905


def pieces(kind, value):
    if kind != "name":
        return [value]
    words = re.findall(r"[^\W\d_]+", value)
    return [word for word in words if len(word) > (1 if UNSPACED.search(word) else 2) and word.lower() not in NO_NAME]


def holds(text, piece):
    if UNSPACED.search(piece):
        return piece in text
    has_capital = piece[0].isupper() and not piece.isupper()
    return re.search(rf"(?<![A-Za-zÀ-ÿ0-9]){re.escape(piece)}(?![A-Za-zÀ-ÿ0-9])", text, 0 if has_capital else re.I)


def said(case):
    return "\n".join([*(turn["content"] for turn in case.get("history", [])), case["input"]])


def redacted(command, cases):
    """What is said in each case once it is redacted."""
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output([*command, "redact", "--mask"], input=lines, cwd=folder)
    return [said(json.loads(line)) for line in output.splitlines()]


def load(path, half):
    rows = map(json.loads, path.read_bytes().splitlines())
    return [row for row in rows if half in (None, half_of(row))]


def half_of(row):
    return "unseen" if hashlib.sha256(str(row["id"]).encode()).digest()[0] % 2 else "tuned"


def without_tools(row):
    case = {key: value for key, value in row["case"].items() if key != "tool_calls"}
    return row | {"set": f"{row['set']}, talk only", "case": case}


def personal(command, rows):
    rows += [without_tools(row) for row in rows if row["case"].get("tool_calls") or "star" in row["set"]]
    totals = defaultdict(Counter)
    for row, text in zip(rows, redacted(command, [row["case"] for row in rows]), strict=True):
        text = PLACEHOLDER.sub("<>", text)
        leaks = sum(any(holds(text, piece) for piece in pieces(kind, value)) for kind, value in row["personal"])
        for name in [row["set"], *([] if row["set"].startswith("en ") else ["other languages"])]:
            totals[name].update(texts=1, values=len(row["personal"]), leaks=leaks, clean=not leaks)
    for name, n in sorted(totals.items()):
        recall = 1 - n["leaks"] / n["values"]
        print(f"{name:26} recall {recall:.1%} of {n['values']}, no leak {n['clean'] / n['texts']:.1%} of {n['texts']}")


def harmless(command, rows):
    texts = redacted(command, [row["case"] for row in rows])
    changed = Counter(row["set"] for row, text in zip(rows, texts, strict=True) if text != said(row["case"]))
    sizes = Counter(row["set"] for row in rows)
    print(f"harmless inputs changed: {changed.total() / len(rows):.1%} of {len(rows)}")
    print("   ", ", ".join(f"{name} {changed[name]}/{size}" for name, size in sizes.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["tuned", "unseen"])
    parser.add_argument("--command", help="another install's tracegold")
    arguments = parser.parse_args()
    tracegold = [arguments.command] if arguments.command else [sys.executable, "-m", "tracegold"]
    personal(tracegold, load(arguments.data / "personal.jsonl", arguments.half))
    harmless(tracegold, load(arguments.data / "harmless.jsonl", arguments.half))
