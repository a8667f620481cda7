"""The files that `init` gives a repository."""

from pathlib import Path
from typing import Literal

from tracegold.project import find_root
from tracegold.util import files

CONFIG = """\
# Settings, never secrets: keys go in the environment, or in a .env beside this file.
cases = ["evals/cases.jsonl"]

[agent]
# Point this at a TEST backend. Cases make the agent act, and it may refund money or send mail.
# url = "http://127.0.0.1:8000/agent"    # or set AGENT_URL
# start = "uvicorn app:app"              # launch this checkout's agent for each run
# turns = "each"                         # send a conversation turn by turn, to an agent that keeps state
# replay = true                          # answer its tool calls from the case, with no backend: docs/replay.md
# reset = "make seed-test-db"            # run before each round of attempts
# headers = { Authorization = "Bearer ${AGENT_TOKEN}" }

[judge]
# Only cases with a rubric need a judge. The defaults read ANTHROPIC_API_KEY.
# cheap = "claude-haiku-5-5"
# strict = "claude-opus-5-6"
# max_cost = 2.00                        # USD a run

[redact]
# keep = ["ACME Ltd"]                    # never replaced
# fixtures = { order_id = { lost = "50317" } }  # records in the test backend
"""
IGNORED = [".env", ".tracegold/", f"{files.RESULTS}*", files.REPORT]
FileChange = Literal["wrote", "updated", "kept"]


def home(start: Path) -> Path:
    """The folder to set up. A config above this repository is another project's."""
    root = find_root(start)
    return next(folder for folder in (start, *start.parents) if folder == root or (folder / ".git").exists())


def init(root: Path) -> dict[Path, FileChange]:
    """Write what is missing, and return what became of each file."""
    trend = files.bundled("evals") / "passrate.sql"
    done: dict[Path, FileChange] = {}
    for name, content in {files.CONFIG: CONFIG, files.CASES: "", "evals/passrate.sql": trend.read_text()}.items():
        path = root / name
        done[path] = "kept" if path.exists() else "wrote"
        if not path.exists():
            files.write_atomically(path, content.encode())
    ignore = root / ".gitignore"
    change: FileChange = "updated" if ignore.exists() else "wrote"
    done[ignore] = change if files.add_missing_lines(ignore, IGNORED) else "kept"
    return done
