"""The tutorial's commands work in order, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
RUN_ID_OR_COMMIT = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z(-\d+)?|\b[0-9a-f]{7}\b")


def run_shell(script, folder):
    """Run a block in bash, stopping at the first command that fails. `tracegold` is the code under test."""
    return subprocess.run(
        ["bash", "-ec", f'tracegold() {{ "$PYTHON" -m tracegold "$@"; }}\n{script}'],
        cwd=folder,
        env=os.environ | {"PYTHON": sys.executable, "TZ": "UTC", "COLUMNS": "120"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_tutorial_catches_a_regression(tmp_path):
    shop = tmp_path / "shop"
    exit_codes = []
    printed = ""
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", TUTORIAL.read_text(encoding="utf-8")):
        if language == "sh":
            result = run_shell(block, shop if shop.exists() else tmp_path)
            assert result.returncode == (1 if "# exits 1" in block else 0), result.stdout
            exit_codes.append(result.returncode)
            printed = RUN_ID_OR_COMMIT.sub("ID", result.stdout)
        else:
            for shown in RUN_ID_OR_COMMIT.sub("ID", block).split("...\n"):
                assert shown in printed

    assert exit_codes[-3:] == [1, 0, 0]
    committed = run_shell("git log --patch", shop).stdout
    assert "lost-parcel" in committed
    assert not re.search("Maria|Garcia|A-1002", committed)
