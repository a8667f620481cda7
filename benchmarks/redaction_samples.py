"""Score `redact --mask` on marked-up samples: python benchmarks/redaction_samples.py [FILE]

One sample a line, under `# group` headings. «This» is personal, ‹this› may go or stay, and all
else must stay. A line that starts with { is JSON; in any other, \\n is a line break.
"""

import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from score import PLACEHOLDER, words

MARKED = re.compile("«.*?»|‹.*?›")


def record(line: str) -> str:
    line = re.sub("[«»‹›]", "", line)
    return line if line.startswith("{") else json.dumps(line.replace("\\n", "\n"))


def score(line: str, redacted: str) -> Counter[str]:
    """A value leaks if it is left, or a word of it that has two characters or more."""
    shown = json.loads(redacted)
    if line.startswith("{"):
        shown = json.dumps(shown, ensure_ascii=False)
        line = re.sub(r"\\u(\w{4})", lambda code: chr(int(code[1], 16)), line)
    line = line.replace("\\n", "\n")
    kept, plain = words(PLACEHOLDER.sub(" ", shown)), words(MARKED.sub(" ", line))
    values = re.findall("«(.*?)»", line)
    leaks = [
        value
        for value in values
        if (len(value) > 7 and value in shown) or any(len(w) > 1 and kept[w] > plain[w] for w in words(value))
    ]
    lost = plain - kept
    if leaks or lost:
        print(f"left {leaks}, lost {list(lost)}: {shown!r}")
    return Counter(values=len(values), leaks=len(leaks), words=plain.total(), lost=lost.total())


def main(path: Path) -> None:
    samples, group = [], ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            group = line[2:]
        else:
            samples.append((group, line))
    output = subprocess.check_output(
        [sys.executable, "-m", "tracegold", "redact", "--mask"],
        input="\n".join(record(line) for _, line in samples),
        encoding="utf-8",
    )
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for (group, line), redacted in zip(samples, output.splitlines(), strict=True):
        totals[group].update(score(line, redacted), samples=1)
    for group, n in {**totals, "all": sum(totals.values(), Counter[str]())}.items():
        print(
            f"{group:10} {n['samples']:3} samples  {n['values'] - n['leaks']}/{n['values']} gone  "
            f"{n['lost']}/{n['words']} other words lost"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_suffix(".txt"))
