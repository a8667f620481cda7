"""Reads CSV as spreadsheets save it."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tracegold.errors import Problem
from tracegold.importing.convert import Cell, field_of, refuse_misspelt
from tracegold.util import files

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # Rows.


def _header(text: str, name: str) -> tuple[str, int]:
    """The delimiter and the header's row: the pair under which most cells are known headings, the input among them."""
    found = []
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(islice(reader, HEADER_WITHIN), 1):
            fields = {field_of(cell) for cell in cells if len(cell) < 40} - {None}
            if "input" in fields:
                found.append((len(fields), delimiter, number))
    if not found:
        raise Problem(f"{name}: no header with a column named input, question or prompt. Add one above the rows.")
    return max(found, key=lambda header: header[0])[1:]


def _headings(cells: list[str], place: str) -> list[str]:
    fields = [field_of(cell) or cell for cell in cells]
    try:
        for cell, field in zip(cells, fields, strict=True):
            if cell and fields.count(field) > 1:
                raise Problem(f"two columns are the case's {field}, one of them {cell!r}. Rename or remove one.")
            if not field_of(cell):
                refuse_misspelt(cell)
    except Problem as error:
        raise Problem(f"{place}: {error}") from None
    return cells


def rows(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each row that holds something, by the number that the spreadsheet shows. A bad row comes as a Problem."""
    csv.field_size_limit(files.MAX_FILE_BYTES)
    delimiter, first = _header(text, name)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    headings: list[str] = []
    try:
        for number, raw in enumerate(reader, 1):
            cells = [cell.strip().replace("\r\n", "\n") for cell in raw]
            place = f"{name}: row {number}"
            if number == first:
                headings = _headings(cells, place)
            elif number < first or cells == headings or not any(cells):
                continue
            elif any(cell for column, cell in enumerate(cells) if column >= len(headings) or not headings[column]):
                remedy = f"Name its column, or put quotes around a cell that holds {delimiter!r}."
                yield place, Problem(f"a cell has no heading. {remedy}")
            else:
                yield place, {heading: Cell(cell) for heading, cell in zip(headings, cells, strict=False) if cell}
    except csv.Error:
        why = "a quote is not closed, or text follows it. Double each quote inside a cell."
        raise Problem(f"{name}: row {number + 1}: {why}") from None
