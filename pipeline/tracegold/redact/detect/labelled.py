"""Values whose kind is given by a label: a JSON key, `label: value` in a text, or the heading of a column."""

import re
from collections.abc import Iterator

from tracegold.redact.detect import addresses, credentials, names
from tracegold.redact.detect.field_names import label_kind, snake
from tracegold.redact.detect.identifiers import VALUES, an_id
from tracegold.redact.detect.rules import unusual
from tracegold.redact.spelling import TextSpan

# In `label: value`, `label=value`, `'label' => 'value'` and `<label>value`.
SEPARATOR = re.compile(r"""(?:[:=](?<!::)(?![:/=])>?|>(?<=\w>))[ \t*]{0,20}+\[?["'`]?""")
LABEL_BACKWARDS = re.compile(r"""["'*\] ]{0,4}(?:\)[^()]{0,20}\( ?)?(?P<label>[\w #'’.-]{1,40})(?P<closing>/<)?""")
LOGIN = re.compile(r"""(?<=[="'])[a-z]|[a-z]{1,20}[._][a-z]{3}""")  # user=jsmith, assignee: m.kowalczyk
CELL = {sign: re.compile(rf"""(?:^|[{sign}]) *+(?:"(?P<v>[^"]*+)"|(?P<w>[^{sign}]*+))""") for sign in "|\t,;"}


def _kind(label: str) -> str | None:
    return "person" if snake(label) == "name" else label_kind(label)


def whole(text: str, kind: str | None, field: str) -> Iterator[TextSpan]:
    """The value of a field that holds nothing else."""
    code = re.fullmatch(r"[\w.|:+-]{3,200}", text)
    if kind in ("name", "person"):
        if kind == "person" and code and re.search(r"\d", text):
            yield from whole(text, "id", f"{field}_id")
        yield from names.whole(text, field, sure=kind == "name")
    elif kind == "address":
        yield from addresses.whole(text, field)
    elif kind == "secret":
        yield from credentials.whole(text, field)
    elif code and kind in ("id", "username"):
        if (an_id if kind == "id" else unusual)(text):
            yield TextSpan(0, len(text), kind, field)
    elif kind in VALUES:
        yield from VALUES[kind].at(text, len(text) - len(text.lstrip()), field)


def _value_at(text: str, start: int, kind: str, field: str) -> Iterator[TextSpan]:
    """Find a value of this kind that begins at `start`."""
    if kind in ("name", "person"):
        if field != "name" and kind == "person":
            yield from VALUES["id"].at(text, start, f"{field}_id")
            if LOGIN.match(text, start):
                yield from VALUES["username"].at(text, start, field)
        yield from names.value_at(text, start, field, sure=kind == "name")
    elif kind == "address":
        yield from addresses.value_at(text, start, field)
    elif kind == "secret":
        yield from credentials.value_at(text, start, field)
    elif kind in VALUES:
        yield from VALUES[kind].at(text, start, field)


def _pairs(text: str) -> Iterator[TextSpan]:
    """Find the value of each `label: value` in a text."""
    done = 0
    for separator in SEPARATOR.finditer(text):
        if separator.start() < done:
            continue
        before = text[max(0, separator.start() - 70) : separator.start()]
        found = LABEL_BACKWARDS.match(before[::-1])
        if not found or found["closing"]:
            continue
        label = found["label"][::-1].strip()
        if kind := _kind(label):
            field = "_".join(snake(label).split("_")[-2:])  # Only the label's last words are its own.
            for span in _value_at(text, separator.end(), kind, field):
                done = span.end
                yield span


def _tables(text: str) -> Iterator[TextSpan]:
    """Find values in CSV and Markdown tables, by the heading of their column."""
    columns: list[tuple[str | None, str]] = []
    sign = ""
    for line in re.finditer(r"[^\r\n]++", text):
        cells = list(CELL[sign].finditer(line[0])) if columns else []
        if columns and len(cells) == len(columns):
            for cell, (kind, field) in zip(cells, columns, strict=True):
                group = cell.lastindex or 0
                start = line.start() + cell.start(group)
                yield from (span.moved(start) for span in whole(cell[group].rstrip(), kind, field))
            continue
        columns = []
        if len(line[0]) < 400 and (sign := next((sign for sign in CELL if sign in line[0]), "")):
            labels = [cell[cell.lastindex or 0].strip() for cell in CELL[sign].finditer(line[0])]
            if all(re.fullmatch(r"[*\w #-]{0,24}", label) and label.count(" ") < 3 for label in labels):
                columns = [(_kind(label), snake(label)) for label in labels]
        columns = columns if any(kind for kind, _ in columns) else []


def find(text: str) -> Iterator[TextSpan]:
    """Find the values in a text that follow a label or stand under a heading."""
    yield from _pairs(text)
    if "\n" in text:
        yield from _tables(text)
