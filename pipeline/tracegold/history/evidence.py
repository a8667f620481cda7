"""All that a run stored about one case, as plain JSON values. An adopted row has none of it."""

import json

from tracegold.history.db import Database, value
from tracegold.history.timeline import Row, rows

JSON_COLUMNS = ("output", "tool_calls", "checks", "versions", "steps")


def case(db: Database, result: Row) -> Row:
    """The case as that run asked it: its input and checks, with its tags, note and source."""
    sql = "SELECT body, about FROM run_cases JOIN case_versions USING (case_hash) WHERE run_id = ? AND case_id = ?"
    found = db.execute(sql, [result["run_id"], result["case_id"]]).fetchone()
    return json.loads(found["body"]) | json.loads(found["about"]) if found else {}


def body(db: Database, case_hash: str) -> Row:
    """One form of a case: its input and checks."""
    found: Row = json.loads(value(db, "SELECT body FROM case_versions WHERE case_hash = ?", case_hash) or "{}")
    return found


def edited_fields(old: Row, new: Row) -> list[str]:
    """Where two bodies differ."""
    return [name for name in old | new if old.get(name) != new.get(name)]


def decoded(answer: Row) -> Row:
    """A row of `answers`, with its JSON parsed."""
    return answer | {name: json.loads(answer[name] or "null") for name in JSON_COLUMNS}


def attempts(db: Database, result: Row) -> list[Row]:
    """Each answer with its checks, its verdicts, and whether any of those went against it."""
    key = result["run_id"], result["case_id"]
    sql = """SELECT attempt, criterion, rung, model, verdict, confidence, reason, decides FROM verdicts
        WHERE run_id = ? AND case_id = ? ORDER BY attempt, criterion, rung = 'human', rung = 'strict'"""
    verdicts = list(rows(db, sql, *key))
    found = []
    for row in rows(db, "SELECT * FROM answers WHERE run_id = ? AND case_id = ? ORDER BY attempt", *key):
        answer = decoded(row)
        answer["verdicts"] = [verdict for verdict in verdicts if verdict["attempt"] == answer["attempt"]]
        found.append(answer | {"faulted": bool(answer["error"] or faults(answer))})
    return found


def faults(answer: Row) -> list[Row]:
    """The checks that did not pass, and likewise each criterion by its last word."""
    last = {verdict["criterion"]: verdict for verdict in answer["verdicts"]}
    judged = [{"name": "rubric", "status": said["verdict"], "detail": name} for name, said in last.items()]
    return [check for check in answer["checks"] + judged if check["status"] != "pass"]


def telling(db: Database, result: Row) -> Row | None:
    """The attempt that best explains a result: the first that failed, else the first that erred, else the first."""
    return min(attempts(db, result), key=lambda answer: (not answer["faulted"], bool(answer["error"])), default=None)
