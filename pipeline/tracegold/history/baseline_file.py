"""Read and write `evals/baseline.json`, which carries the cases' records in git.

An entry keeps apart what each source gave. A source is one history, or one `baseline` command off the main line. A
history only ever replaces its own share, and reads only the others', so no attempt counts twice.
"""

import json
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.errors import Problem
from tracegold.gate import Fraction
from tracegold.util import files, git, jsontext

FORMAT = 1
CONFLICT = re.compile(r"^<{7}.*\n((?s:.*?))(?:^\|{7}(?s:.*?))?^={7}\r?\n((?s:.*?))^>{7}.*\n?", re.MULTILINE)
RESTORE = "Restore it from git, or delete it and run `tracegold baseline`."


class Entry(NamedTuple):
    """The record of one case, in the form that has this hash."""

    case_hash: str
    sources: dict[str, Fraction]
    accepted: str = ""  # When `baseline --case` lowered the record. Attempts made under another value do not count.

    @property
    def total(self) -> Fraction:
        return reduce(Fraction.plus, self.sources.values(), Fraction())

    @property
    def record_id(self) -> str:
        """The key under which the history stores this record's attempts."""
        return f"{self.case_hash} {self.accepted}".strip()

    def with_share(self, source: str, share: Fraction) -> "Entry":
        return self._replace(sources=self.sources | {source: share})


def entry_for(entries: Mapping[str, Entry], case_id: str, case_hash: str) -> Entry:
    """A case's entry. It is empty if the file has none, or has one for another form of the case."""
    entry = entries.get(case_id)
    return entry if entry and entry.case_hash == case_hash else Entry(case_hash, {})


def read(root: Path) -> dict[str, Entry]:
    """The entries by case id; none if there is no file. Raises Problem if it is damaged or holds a merge conflict.

    A file that is missing from the checkout is read from HEAD, since the history alone may hold a laxer record.
    """
    path = root / files.BASELINE
    text = files.read_text(path) if path.exists() else git.committed_text(root, files.BASELINE)
    if text is None:
        return {}
    conflict = CONFLICT.search(text)
    if conflict:
        line = text.count("\n", 0, conflict.start()) + 1
        raise Problem(f"{files.shown(path)}:{line}: has a merge conflict. `tracegold baseline` joins the two sides.")
    return _parse(text, files.shown(path))


def read_sides(root: Path) -> list[dict[str, Entry]]:
    """The entries on each side of a merge conflict. Without a conflict, the two sides are alike."""
    path = root / files.BASELINE
    if not path.exists():
        return []
    text = files.read_text(path)
    return [_parse(_with_commas(CONFLICT.sub(side, text)), files.shown(path)) for side in (r"\1", r"\2")]


def _with_commas(text: str) -> str:
    """Put a comma after every entry but the last. A merge may have changed which one that is."""
    return re.sub(r"\}\},?(\s*\n\s*)([\"}])", lambda at: ("}}," if at[2] == '"' else "}}") + at[1] + at[2], text)


def _parse(text: str, name: str) -> dict[str, Entry]:
    try:
        content = jsontext.loads(text, strict=True)
    except json.JSONDecodeError as error:
        raise Problem(f"{name}:{error.lineno}: bad JSON ({error.msg}). {RESTORE}") from None
    except ValueError as error:
        raise Problem(f"{name}: bad JSON ({error}). {RESTORE}") from None
    match content:
        case {"format": int(found)} if found > FORMAT:
            raise Problem(f"{name}: written in format {found} by a newer tracegold; this one reads {FORMAT}. Upgrade.")
        case {"cases": dict(cases)}:
            pass
        case _:
            raise Problem(f"{name}: holds no `cases`, so it is not a baseline. {RESTORE}")
    entries = {}
    for case_id, fields in cases.items():
        entry = _entry(fields)
        if not entry:
            line = text.partition(f"{jsontext.dumps(case_id)}:")[0].count("\n") + 1
            raise Problem(f"{name}:{line}: the record of {case_id!r} is incomplete, or does not add up. {RESTORE}")
        entries[case_id] = entry
    return entries


def _entry(fields: Any) -> Entry | None:
    match fields:
        case {"passes": passes, "attempts": attempts, "hash": str(case_hash), "from": dict(shares)}:
            if all(map(_is_fraction, shares.values())):
                sources = {source: Fraction(*share) for source, share in shares.items()}
                entry = Entry(case_hash, sources, str(fields.get("accepted", "")))
                return entry if entry.total == (passes, attempts) else None
    return None


def _is_fraction(share: Any) -> bool:
    match share:
        case [int(passes), int(attempts)]:
            return 0 <= passes <= attempts <= 10**9
    return False


def write(root: Path, entries: Mapping[str, Entry]) -> None:
    """Write one case a line, sorted, so that git merges changes to different cases."""
    lines = [f"{jsontext.dumps(case_id)}: {jsontext.dumps(_fields(entries[case_id]))}" for case_id in sorted(entries)]
    text = "\n".join([f'{{"format": {FORMAT}, "cases": {{', ",\n".join(lines), "}}\n"])
    files.write_atomically(root / files.BASELINE, text.encode())


def _fields(entry: Entry) -> dict[str, Any]:
    accepted = {"accepted": entry.accepted} if entry.accepted else {}
    return entry.total._asdict() | {"hash": entry.case_hash} | accepted | {"from": dict(sorted(entry.sources.items()))}
