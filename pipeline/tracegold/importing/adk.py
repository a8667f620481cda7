"""What an ADK eval set says outside its rows: which rows are one session, and how tool calls are compared."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from tracegold.errors import Problem
from tracegold.importing.names import Unmatched, plain
from tracegold.util import files, jsontext

CONFIG = "test_config.json"
TRAJECTORY = "tool_trajectory_avg_score"
RESPONSE = ("response_match_score", "final_response_match_v2")  # The judge compares with the reference instead.


def is_legacy_session(entry: dict[str, Any]) -> bool:
    turns = entry.get("data")
    if not ("name" in entry and isinstance(turns, list) and all(map(_is_legacy_turn, turns))):
        return False
    return any("expected_tool_use" in turn for turn in turns)


def _is_legacy_turn(row: Any) -> bool:
    return isinstance(row, dict) and "query" in row and ("expected_tool_use" in row or "reference" in row)


def sessions(rows: Iterator[tuple[str, Any]], path: Path) -> list[tuple[str, Any]]:
    """In ADK's older `.test.json`, the rows of a file are the turns of one session."""
    found = list(rows)
    if found and path.name.endswith(".test.json") and all(_is_legacy_turn(row) for _, row in found):
        return [(str(path), {"data": [row for _, row in found]})]
    return found


def configured(row: Any, path: Path) -> Any:
    """Apply the criteria in the `test_config.json` beside an eval set to one of its rows."""
    if not (isinstance(row, dict) and {"usercontent", "expectedtooluse"} & {plain(str(key)) for key in row}):
        return row
    criteria = _criteria(path.resolve().with_name(CONFIG))
    if not criteria:
        return row
    row = row | {name: Unmatched(criteria[name]) for name in criteria if name not in (TRAJECTORY, *RESPONSE)}
    return row | {"trajectory_match": _match_type(criteria.get(TRAJECTORY))}


def _match_type(criterion: Any) -> Any:
    settings = {plain(key): value for key, value in criterion.items()} if isinstance(criterion, dict) else {}
    if criterion is None or settings.get("threshold", criterion) == 0:
        return "none"
    if settings.get("ignoreargs"):
        return Unmatched(criterion)
    name = plain(str(settings.get("matchtype", "exact")))
    return {"0": "exact", "1": "inorder", "2": "anyorder"}.get(name, name)


@lru_cache(maxsize=1)
def _criteria(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        return dict(jsontext.loads(files.read_text(path))["criteria"])
    except (ValueError, KeyError, TypeError):
        raise Problem(f'{files.shown(path)}: expected JSON with "criteria". Fix it, or move it away.') from None
