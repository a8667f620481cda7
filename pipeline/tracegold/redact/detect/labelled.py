"""Finds values whose kind is given by a label: a JSON key, `label: value` in a text, or the heading of a column."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tracegold.redact.detect import addresses, credentials, names
from tracegold.redact.detect.contacts import PHONE, POSTCODE
from tracegold.redact.detect.dates import DATE
from tracegold.redact.detect.field_names import english_kind, label_kind, snake
from tracegold.redact.detect.identifiers import CODE, HANDLE, NUMBERED, is_id
from tracegold.redact.detect.rules import END, Rule, digits, unusual
from tracegold.redact.spelling import TextSpan

# In `label: value`, `label=value`, `'label' => 'value'` and `<label>value`.
SEPARATOR = re.compile(r"""(?:[:=](?<!::)(?![:/=])>?|>(?<=\w>))[ \t*]{0,20}+\[?["'`]?""")
# The label before a separator, matched on the reversed text. `closing` is the start of a tag such as </name>.
LABEL_BACKWARDS = re.compile(r"""["'*\] ]{0,4}(?:\)[^()]{0,20}\( ?)?(?P<label>[\w #'’.-]{1,40})(?P<closing>/<)?""")
LOGIN = re.compile(r"""(?<=[="'])[a-z]|[a-z]{1,20}[._][a-z]{3}""")  # user=jsmith, assignee: m.kowalczyk
# One cell of a table's line, quoted or not, for each delimiter.
CELL = {sign: re.compile(rf"""(?:^|[{sign}]) *+(?:"(?P<v>[^"]*+)"|(?P<w>[^{sign}]*+))""") for sign in "|\t,;"}
HEADING = re.compile(r"[*\w #-]{0,24}")
LINE = re.compile(r"[^\r\n]++")
ONE_WORD = re.compile(r"[\w.|:+-]{3,200}")
# What a value looks like once a label has said what it is.
VALUES = {
    rule.kind: rule
    for rule in [
        Rule("phone", PHONE, accept=lambda value: len(digits(value)) > 6),
        Rule("birth_date", rf"{DATE.pattern}|(?:19|20)\d\d$"),
        Rule("last_four", r"\d{4}\b"),
        Rule("card", r"\d(?:[ -]?\d){11,18}"),
        Rule("iban", r"[A-Za-z]{2}\d\d(?: ?[A-Z\d]){8,30}"),
        Rule(
            "national_id", rf"(?:[A-Z]{{1,3}} )?{CODE}(?:[ .]\d{{2,6}}\b){{0,4}}", accept=lambda value: len(value) > 4
        ),
        Rule("postcode", rf"(?i:{POSTCODE})\b", accept=lambda value: len(value) > 2),
        Rule("location", r"-?(?P<v>\d{1,3}\.\d{3,16})"),
        Rule("username", HANDLE, accept=unusual),
        Rule("id", rf"#?(?P<v>{NUMBERED}|[A-Z]{{6}}){END}(?![@:])", accept=is_id),
    ]
}


class TableColumn(NamedTuple):
    kind: str | None
    field: str


def _kind(label: str) -> str | None:
    """The kind of value that a label announces. A bare "name" may be a thing's, so it is only a possible person."""
    return "person" if snake(label) == "name" else label_kind(label)


def whole(text: str, kind: str | None, field: str) -> Iterator[TextSpan]:
    """Find the value in a field that holds nothing else."""
    is_one_word = ONE_WORD.fullmatch(text)
    if kind in ("name", "person"):
        if kind == "person" and is_one_word and re.search(r"\d", text):
            yield from whole(text, "id", f"{field}_id")
        yield from names.whole(text, field, sure=kind == "name")
    elif kind == "address":
        yield from addresses.whole(text, field)
    elif kind == "secret":
        yield from credentials.whole(text, field)
    elif is_one_word and kind in ("id", "username"):
        accept = is_id if kind == "id" else unusual
        if accept(text):
            yield TextSpan(0, len(text), kind, field)
    elif kind in VALUES:
        indent = len(text) - len(text.lstrip())
        yield from VALUES[kind].at(text, indent, field)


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


def _label_before(text: str, end: int) -> str | None:
    """The label that ends at a separator, if there is one."""
    before = text[max(0, end - 70) : end]
    found = LABEL_BACKWARDS.match(before[::-1])
    if not found or found["closing"]:
        return None
    return found["label"][::-1].strip()


def _pairs(text: str) -> Iterator[tuple[TextSpan, bool]]:
    """Find the value of each `label: value` in a text, with whether its label is surer than its shape."""
    done = 0
    for separator in SEPARATOR.finditer(text):
        if separator.start() < done:
            continue
        label = _label_before(text, separator.start())
        if label is None:
            continue
        kind = _kind(label)
        if not kind:
            continue
        field = "_".join(snake(label).split("_")[-2:])  # Only the label's last words are its own.
        for span in _value_at(text, separator.end(), kind, field):
            done = span.end
            yield span, kind not in ("id", "national_id") or bool(english_kind(label))


def _header(line: str) -> tuple[str, list[TableColumn]]:
    """Read a line as a table's header: its delimiter, and its columns if any of them holds personal data."""
    if len(line) >= 400:
        return "", []
    delimiter = next((sign for sign in CELL if sign in line), "")
    if not delimiter:
        return "", []
    labels = [cell[cell.lastindex or 0].strip() for cell in CELL[delimiter].finditer(line)]
    if not all(HEADING.fullmatch(label) and label.count(" ") < 3 for label in labels):
        return "", []
    columns = [TableColumn(_kind(label), snake(label)) for label in labels]
    return delimiter, columns if any(column.kind for column in columns) else []


def _tables(text: str) -> Iterator[TextSpan]:
    """Find values in CSV and Markdown tables, by the heading of their column."""
    delimiter = ""
    columns: list[TableColumn] = []
    for line in LINE.finditer(text):
        cells = list(CELL[delimiter].finditer(line[0])) if columns else []
        if not columns or len(cells) != len(columns):
            delimiter, columns = _header(line[0])
            continue
        for cell, column in zip(cells, columns, strict=True):
            group = cell.lastindex or 0
            start = line.start() + cell.start(group)
            for span in whole(cell[group].rstrip(), column.kind, column.field):
                yield span.moved(start)


def find(text: str) -> tuple[list[TextSpan], list[TextSpan]]:
    """Find the values that follow a label or stand under a heading: those that outrank a shape, and the others."""
    pairs = list(_pairs(text))
    in_tables = list(_tables(text)) if "\n" in text else []
    return [span for span, sure in pairs if sure] + in_tables, [span for span, sure in pairs if not sure]
