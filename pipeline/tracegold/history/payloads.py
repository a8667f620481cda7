"""Stores each long text of the answers once. The view `answers` puts them together again, character for character."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from tracegold.history.db import Database, insert, transaction, value

FIELDS = ("output", "tool_calls", "steps", "turns")
LEAST_LENGTH = 500  # A shorter text saves little more than the rows that would point to it.
RESULT_KEY = re.compile(r'"result": ')  # Never inside a JSON string, where the quotes would be escaped.


def save_answer(db: Database, row: dict[str, Any]) -> None:
    """Insert a row of `answers`, all or nothing."""
    if not (_is_long(row) and value(db, "SELECT type = 'view' FROM sqlite_master WHERE name = 'answers'")):
        insert(db, "answers", row)
        return
    with nullcontext() if db.in_transaction else transaction(db):
        insert_in_parts(db, row)


def _is_long(row: dict[str, Any]) -> bool:
    return any(len(row.get(field) or "") >= LEAST_LENGTH for field in FIELDS)


def insert_in_parts(db: sqlite3.Connection, row: dict[str, Any]) -> None:
    """Insert a row of `stored_answers`, with its long texts as payloads."""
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
    answer_id = insert(db, "stored_answers", row | short)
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


def _payload_id(db: sqlite3.Connection, body: str) -> int:
    sha256 = hashlib.sha256(body.encode()).digest()
    found = db.execute("SELECT payload_id FROM payloads WHERE sha256 = ?", [sha256]).fetchone()
    return found[0] if found else insert(db, "payloads", {"sha256": sha256, "body": body})
