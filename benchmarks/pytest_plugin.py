"""What having tracegold installed adds to a pytest run that does not use it.

python benchmarks/pytest_plugin.py WITHOUT/bin/python WITH/bin/python

Both environments have pytest, and only the second has tracegold. `-p no:tracegold` would not do for the first, since
pytest still lists the files of a plugin that is switched off.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 40


def cpu_milliseconds(python: str, folder: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([python, "-m", "pytest", "-q"], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_one.py").write_text("def test_one(): pass\n")
        rounds = [[cpu_milliseconds(python, folder) for python in sys.argv[1:3]] for _ in range(ROUNDS)]
    without, installed = map(min, zip(*rounds, strict=True))
    print(f"least CPU time of {ROUNDS}: {without:.1f} ms without tracegold, {installed:.1f} ms with it")
