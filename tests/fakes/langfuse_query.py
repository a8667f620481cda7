"""How the fake Langfuse reads a query: its filters, limits and pages, and what it refuses."""

import base64
import json
import re

from fakes.server import Response
from tracegold.util import clock


class Refusal(Exception):
    pass


def refuse(status, message):
    raise Refusal(Response(status, {"message": message}))


def parsed(text):
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        return text


class Query(dict):
    def __init__(self, request):
        super().__init__({key: values[0] for key, values in request.query.items()})
        self.lists = request.query

    def limit(self, most):
        limit = int(self.get("limit", 50))
        return limit if limit <= most else refuse(400, "Invalid request data")

    def time(self, name):
        if name in self and not re.fullmatch(r"[\d-]{10}T[\d:.]+(Z|[+-]\d\d:\d\d)", self[name]):
            refuse(400, "Invalid request data")
        return clock.stamp(clock.parse(self[name])) if name in self else None

    def within(self, rows, column):
        start, end = self.time(f"from{column}") or "", self.time(f"to{column}") or "9"
        key = column[0].lower() + column[1:]
        return [row for row in rows if start <= row[key] < end]

    def equal(self, rows, *names):
        for name in names:
            if name in self:
                rows = [row for row in rows if row.get(name) in self.lists[name]]
        return rows

    def filtered(self, rows):
        conditions = parsed(self.get("filter", "[]"))
        for condition in conditions if isinstance(conditions, list) else refuse(400, "Invalid JSON in filter"):
            column, value = condition["column"], condition["value"]
            if column not in ("id", "traceId", "type", "tags", "traceName", "isRootObservation"):
                refuse(400, f"Invalid filter column {column}")
            wanted = set(value) if condition["operator"] == "any of" else {value}
            test = wanted.intersection if condition["type"] == "arrayOptions" else wanted.__contains__
            rows = [row for row in rows if test(row.get(column) or ())]
        return rows

    def numbered(self, rows):
        limit, page = self.limit(100), int(self.get("page", 1))
        meta = {"page": page, "limit": limit, "totalItems": len(rows), "totalPages": -(-len(rows) // limit)}
        return {"data": rows[(page - 1) * limit : page * limit], "meta": meta}

    def after_cursor(self, rows, most, position):
        """Newest first. The cursor is a position, so rows that arrive meanwhile shift nothing."""
        limit, rows = self.limit(most), sorted(rows, key=position, reverse=True)
        if "cursor" in self:
            last = parsed(base64.b64decode(self["cursor"] + "==").decode(errors="replace"))
            last = last if isinstance(last, list) else refuse(400, "Invalid cursor format")
            rows = [row for row in rows if position(row) < last]
        if len(rows) <= limit or not limit:
            return rows[:limit], {}
        return rows[:limit], {"cursor": base64.b64encode(json.dumps(position(rows[limit - 1])).encode()).decode()}
