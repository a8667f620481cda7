"""Reads CSV and Excel workbooks as people save them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from tracegold.errors import Problem
from tracegold.importing.names import ColumnMap, suggest_map
from tracegold.importing.values import Cell
from tracegold.util import events, files

Rows = Iterator[tuple[str, Any]]
DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # Rows.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's plain "CSV" is the last, in the Americas and western Europe.
MOST_GARBLED = 0.2
MAX_WORKBOOK_BYTES = 64 * 2**20  # Unpacked.
UNCALCULATED = re.compile(rb"</f><v(?: ?/>|>0?</v>)")
MAX_ROWS = 100_000
MAX_COLUMNS = 200


def csv_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    # No threshold, since valid UTF-8 is UTF-8 however odd its text.
    readings = from_bytes(files.read_bytes(path), cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    reading = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if reading is None or (reading.encoding == "cp1252" and reading.chaos > MOST_GARBLED):
        raise Problem(f'{files.shown(path)}: is neither UTF-8 nor Western text. Save it as "CSV UTF-8" or as .xlsx.')
    return str(reading)


def rows(text: str, name: str, columns: ColumnMap, *, any_header: bool = False) -> Rows:
    """Each row of CSV that holds something, by the number that the spreadsheet shows. A bad row comes as a Problem.

    With `any_header`, the first row is the header if no other is known to be.
    """
    csv.field_size_limit(files.MAX_FILE_BYTES)

    def read(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)

    tops = {delimiter: list(islice(read(text, delimiter), HEADER_WITHIN)) for delimiter in DELIMITERS}
    delimiter = max(tops, key=lambda delimiter: _header(tops[delimiter], columns)[0])
    known, first = _header(tops[delimiter], columns)
    if not (known or any_header):
        raise _no_header(name, [cells for top in tops.values() for cells in top[:3]])
    # A strict reader refuses the space that people type after a closing quote.
    trimmed = re.sub(rf'(?<![^{delimiter}\r\n])( *+"[^"]*+(?:""[^"]*+)*"(?!")) *', r"\1", text)
    yield from _under_header(read(trimmed, delimiter, strict=True), first, name)


def workbook_rows(path: Path, name: str, columns: ColumnMap) -> Rows:
    """The rows of each visible sheet that has a header."""
    sheets = _sheets(path, name)
    headers = {title: _header(sheet[:HEADER_WITHIN], columns) for title, sheet in sheets.items()}
    if not any(known for known, _ in headers.values()):
        raise _no_header(name, [cells for sheet in sheets.values() for cells in sheet[:3]])
    for title, (known, first) in headers.items():
        if known:
            yield from _under_header(sheets[title], first, f"{name}: {title}")
        elif any(map(any, sheets[title])):
            events.warn(f"{name}: the sheet {title!r} is left out, since it has no column for the input.")


def _sheets(path: Path, name: str) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Problem(f"{name}: unpacks to more than {MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV.")
            _require_calculated(archive, name)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # They are about styles.
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state them wrongly.
                    sheets[sheet.title] = _bounded(sheet.iter_rows(), name)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError):
        raise Problem(f"{name}: is not a workbook, or has a password. Save it again as .xlsx or CSV.") from None
    return sheets


def _require_calculated(archive: zipfile.ZipFile, name: str) -> None:
    """A library that writes a formula saves 0 or nothing as its value, and asks Excel to calculate on opening."""
    books = (archive.read(part) for part in archive.namelist() if part.endswith("/workbook.xml"))
    sheets = (archive.read(part) for part in archive.namelist() if "/worksheets/" in part)
    if any(b'fullCalcOnLoad="1"' in book for book in books) and any(map(UNCALCULATED.search, sheets)):
        raise Problem(f"{name}: has a formula that was never calculated. Open it in Excel, and save it.")


def _bounded(sheet: Iterable[Any], name: str) -> list[list[str]]:
    """A sheet's cells as text. Formatting alone can reach its last row and column, so only values count."""
    found = []
    for number, cells in enumerate(sheet, 1):
        beyond = cells if number > MAX_ROWS else cells[MAX_COLUMNS:]
        if any(cell.value is not None for cell in beyond):
            raise Problem(f"{name}: has more than {MAX_ROWS:,} rows or {MAX_COLUMNS} columns. Save it as CSV.")
        if number <= MAX_ROWS:
            found.append([_shown(cell) for cell in cells[:MAX_COLUMNS]])
    return found


def _shown(cell: Any) -> str:
    """A cell's value as text, with the decimals, zeros and percent sign that its format shows."""
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value).replace("_x000D_", "")
    plain = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format)
    if not plain:
        return f"{value:.15g}"
    digits, decimals, percent = plain.groups("")
    return f"{value * (100 if percent else 1):.{len(decimals)}f}".zfill(len(digits)) + percent


def _header(top: list[list[str]], columns: ColumnMap) -> tuple[int, int]:
    """Find the row with most known headings, the input among them. Returns how many it has, and its number."""
    best = (0, 1)
    for number, cells in enumerate(top, 1):
        headings = [cell.strip() for cell in cells if len(cell) < 80]
        fields = {columns.field_of(cell) for cell in headings} - {None}
        if any(cell.startswith("__expected") for cell in headings):
            fields |= {"input", "assert"}
        fields |= {"input" for cell in headings if columns.reaches_into(cell)}
        if "input" in fields and len(fields) > best[0]:
            best = (len(fields), number)
    return best


def _no_header(name: str, candidates: list[list[str]]) -> Problem:
    likeliest = max(candidates, key=lambda cells: sum(0 < len(cell) < 40 for cell in cells), default=[])
    advice = suggest_map((cell.strip() for cell in likeliest), "input")
    return Problem(f"{name}: no header with a column named input, question or prompt. Add one, or use {advice}.")


def _under_header(sheet: Iterable[list[str]], first: int, name: str) -> Rows:
    number = 0
    headings: list[str] = []
    try:
        for number, raw in enumerate(sheet, 1):
            cells = [cell.strip().replace("\r\n", "\n") for cell in raw]
            place = f"{name}: row {number}"
            if number == first:
                headings = cells
                _require_distinct(headings, place)
            elif number > first and cells != headings and any(cells):
                yield place, _row(headings, cells)
    except csv.Error:
        why = "a quote is not closed, or text follows it. Double each quote inside a cell."
        raise Problem(f"{name}: row {number + 1}: {why}") from None


def _require_distinct(headings: list[str], place: str) -> None:
    named = list(filter(None, headings))
    if len(set(named)) < len(named):
        twice = next(heading for heading in named if named.count(heading) > 1)
        raise Problem(f"{place}: two columns are named {twice!r}. Rename or remove one.")


def _row(headings: list[str], cells: list[str]) -> dict[str, Cell] | Problem:
    if headings[0] in ("", "Unnamed: 0") and cells[0].isdigit():  # The index that pandas writes.
        return _row(headings[1:], cells[1:] or [""])
    if any(cell for column, cell in enumerate(cells) if column >= len(headings) or not headings[column]):
        return Problem("a cell has no heading. Name its column, or put quotes around a cell that holds the separator.")
    cells = cells + [""] * (len(headings) - len(cells))
    return {heading: Cell(cell) for heading, cell in zip(headings, cells, strict=False) if heading}
