"""Stores each long text of the answers once. The view `answers` puts them together again, character for character."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator
from typing import Any

FIELDS = ("output", "tool_calls", "steps", "turns")
LEAST_LENGTH = 500  # A shorter text saves little more than the rows that would point to it.
RESULT_KEY = re.compile(r'"result": ')  # Never inside a JSON string, where the quotes would be escaped.


def are_needed(db: sqlite3.Connection, row: dict[str, Any]) -> bool:
    """Whether a row of `answers` has a long text, and the history can share it: a migration may have kept the table."""
    if not any(len(row.get(field) or "") >= LEAST_LENGTH for field in FIELDS):
        return False
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'answers' AND type = 'view'").fetchone())


def insert_in_parts(db: sqlite3.Connection, row: dict[str, Any]) -> None:
    """Insert a row of `stored_answers`, with its long texts as payloads. Call it in a transaction."""
    parts = []
    short = {}
    for field in FIELDS:
        if not isinstance(row.get(field), str):
            continue
        short[field] = ""
        for position, piece in enumerate(_pieces(row[field])):
            if len(piece) < LEAST_LENGTH:
                short[field] += piece
            else:
                parts.append((field, position, short[field], _payload_id(db, piece)))
                short[field] = ""
    sql = f"INSERT INTO stored_answers ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    answer_id = db.execute(sql, list((row | short).values())).lastrowid
    db.executemany("INSERT INTO answer_parts VALUES (?, ?, ?, ?, ?)", [(answer_id, *part) for part in parts])


def _pieces(text: str) -> Iterator[str]:
    """Split JSON around each long tool result, so that one which changes leaves the others as they were."""
    decoder = json.JSONDecoder()
    done = end = 0
    while key := RESULT_KEY.search(text, end):
        try:
            _, end = decoder.raw_decode(text, key.end())
        except ValueError:  # A row that was edited by hand.
            break
        if end - key.end() >= LEAST_LENGTH:
            yield text[done : key.end()]
            yield text[key.end() : end]
            done = end
    yield text[done:]


def _payload_id(db: sqlite3.Connection, body: str) -> int | None:
    sha256 = hashlib.sha256(body.encode()).digest()
    found = db.execute("SELECT payload_id FROM payloads WHERE sha256 = ?", [sha256]).fetchone()
    return found[0] if found else db.execute("INSERT INTO payloads VALUES (NULL, ?, ?)", [sha256, body]).lastrowid
