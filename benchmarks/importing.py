"""CPU time and memory of `tracegold import` on generated rows, of which one in four holds personal values.

Usage: python benchmarks/importing.py [ROWS...]
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from openpyxl import Workbook


def rows(count: int) -> list[list[str]]:
    table = [["question", "expected", "expected_tool"]]
    for number in range(count):
        asked = f"How many days does a return of {number} items take?"
        if number % 4 == 0:
            asked = f"I am Maria Okonkwo, maria{number}@gmail.com. Where is order {50000 + number}?"
        table.append([asked, "It takes five working days.", "lookup_order"])
    return table


def measure(count: int, suffix: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"set.{suffix}")
        if suffix == "csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows(count))
        else:
            book = Workbook(write_only=True)
            sheet = book.create_sheet()
            for row in rows(count):
                sheet.append(row)
            book.save(path)
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
        child = subprocess.Popen(["tracegold", "import", path.name], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status or len(Path(folder, "evals/cases.jsonl").read_text().splitlines()) != count:
            sys.exit("the import failed")
        print(f"{count:,} rows of {suffix}: {usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [1000, 10000]):
        for suffix in ("csv", "xlsx"):
            measure(count, suffix)
