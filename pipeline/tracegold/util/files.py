"""Where things live in the user's repository, and how files are read and replaced."""

import codecs
import fcntl
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.errors import Problem
from tracegold.util import jsontext

CONFIG = "tracegold.toml"
CASES = "evals/cases.jsonl"
BASELINE = "evals/baseline.json"
LABELS = "evals/labels.jsonl"
APPROVED = "evals/approved.txt"
RESULTS = "evals/results.db"
REPORT = "evals/report.html"
PRIVATE = (".tracegold/**", f"{RESULTS}*", REPORT)  # Globs of what holds raw text or keys, and must stay out of git.
MAX_FILE_BYTES = 256 * 2**20


class UserFolders(NamedTuple):
    """Messages give a path under `root` relative to `working`."""

    root: Path
    working: Path


user_folders: ContextVar[UserFolders | None] = ContextVar("user_folders", default=None)  # Set by `cli/`.


def private_dir(root: Path) -> Path:
    """The folder for raw traces and keys, which only its owner can enter and git never sees."""
    folder = root / ".tracegold"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    ignore = folder / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:
        ignore.write_text("*\n")
    return folder


def close_to_others(path: Path) -> None:
    """Make a file its owner's alone if everybody can read it. A mode that stops at the group was chosen, and stays."""
    with suppress(OSError):  # It may be missing, another user's, or on a read-only disk.
        mode = path.stat().st_mode
        if mode & 0o007:
            path.chmod(mode & 0o700)


def bundled(name: str) -> Path:
    """The schema, the units or the example: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parents[1]
    return (package / "bundled" if (package / "bundled").is_dir() else package.parents[1]) / name


def shown(path: Path) -> str:
    """A path as the user would type it."""
    folders = user_folders.get()
    if folders and path.is_relative_to(folders.root):
        return os.path.relpath(path, folders.working)
    return str(path)


def read_text(path: Path) -> str:
    """A user's file, in UTF-8 or UTF-16, without its byte-order mark."""
    return decode(read_bytes(path), shown(path))


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Problem(f"{shown(path)}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split the file.")
    return path.read_bytes()


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Problem(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def json_lines(text: str, name: str, faults: list[str] | None = None) -> Iterator[tuple[str, Any]]:
    """Each line's place (`name:line`) and value, blank lines aside. A bad line goes to `faults`, or raises Problem."""
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if line.strip():
            try:
                # Joining two files leaves the second one's byte-order mark at the start of a line.
                yield f"{name}:{number}", jsontext.loads(line.lstrip("\ufeff"), strict=True)
            except ValueError as error:
                if line.strip() in ("[", "{", "[{") or line.startswith("[{"):  # Every later line would be a fault too.
                    remedy = "Write one whole JSON object a line, with no [ ] around them and no commas between."
                    raise Problem(f"{name}:{number}: bad JSON (a value goes on past its line). {remedy}") from None
                why = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                fault = f"{name}:{number}: bad JSON ({why}). Write one whole JSON object a line."
                if faults is None:
                    raise Problem(fault) from None
                faults.append(fault)


def read_to_extend(path: Path) -> bytes:
    """The content of a file that we will add UTF-8 lines to. Empty if it is missing."""
    content = path.read_bytes() if path.exists() else b""
    if not json.detect_encoding(content).startswith("utf-8"):
        raise Problem(f"{shown(path)}: is UTF-16, which git cannot diff. Save it as UTF-8 to add to it.")
    return content


def with_lines(content: bytes, lines: Iterable[bytes]) -> bytes:
    """A file's content, untouched, followed by these lines with the file's own kind of line end."""
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    if content.removeprefix(codecs.BOM_UTF8) and not content.endswith(b"\n"):
        content += newline
    return content + b"".join(line + newline for line in lines)


def add_missing_lines(path: Path, lines: Iterable[str]) -> bool:
    """Returns whether the file lacked any."""
    present = path.read_bytes() if path.exists() else b""
    missing = [line for line in map(str.encode, lines) if line not in present.splitlines()]
    if missing:
        write_atomically(path, with_lines(present, missing))
    return bool(missing)


def escape_glob(text: str) -> str:
    """For git and systemd, which take backslashes where `glob.escape` writes brackets."""
    return re.sub(r"([*?\[\\])", r"\\\1", text)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace a file so that a kill or a full disk leaves the old content or the new, never a part."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a file (made if missing) or a folder against other processes. The kernel lets go if we are killed.

    Without `wait`, raises BlockingIOError when another process holds it.
    """
    handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(handle)
