import io
import zipfile
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from importing.reading import cases, imported
from tracegold.importing import spreadsheet


def saved(book):
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_a_workbook_is_read_as_it_is_shown(project):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in [["Our questions"], [], ["Question", "Must include", "Max tool calls", "Known failing"]]:
        sheet.append(row)
    for number, (value, shape) in enumerate([(0.15, "0%"), (39.9, "0.00"), (7, "000"), (date(2027, 1, 2), "d-mmm")], 4):
        sheet.append([f"Row {number}", value, 3, False])
        sheet.cell(number, 2).number_format = shape
    assert "the sheet 'Sheet' is left out" in imported(project, "a.xlsx", saved(book)).stderr
    assert [case.pop("must_include") for case in cases(project)] == [["15%"], ["39.90"], ["007"], ["2027-01-02"]]
    assert cases(project, "id")[0] == {"input": "Row 4", "must_include": ["15%"], "max_tool_calls": 3}


def test_a_workbook_past_a_limit_or_no_workbook_is_refused(project):
    book = Workbook()
    book.active["XFD1"] = "far"
    assert "200 columns" in imported(project, "wide.xlsx", saved(book), code=2).stderr
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(spreadsheet.MAX_WORKBOOK_BYTES + 1))
    assert "more than 64 MiB" in imported(project, "big.xlsx", data.getvalue(), code=2).stderr
    assert "is not a workbook" in imported(project, "text.xlsx", "input,expected\n", code=2).stderr


@pytest.mark.parametrize("cell", ["FALSE", "FALSCH", "no", "N/A"])
def test_false_is_not_known_failing(project, cell):
    imported(project, "a.csv", f"input,expected,known_failing\nHi,Hello,{cell}\n")
    assert cases(project, "id") == [{"input": "Hi", "expected": "Hello"}]


def test_a_printed_list_without_commas_is_refused(project):
    shown = imported(project, "a.csv", "input,must_not_include\nHi,['guarantee' 'promise']\n", code=2)
    assert "starts like a list" in shown.stderr


@pytest.mark.parametrize(
    ("text", "encoding"), [("Где мой заказ?,Он в пути", "cp1251"), ("注文はどこ,配送中です", "cp932")]
)
def test_another_code_page_is_refused(project, text, encoding):
    assert "CSV UTF-8" in imported(project, "a.csv", f"input,expected\n{text}\n".encode(encoding), code=2).stderr


@given(st.text("a é€日😀,{}$’ßЖ½°\n", max_size=30), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_read_as_a_code_page(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "unicode.csv"
    path.write_bytes(f"input,expected\n{text}".encode(encoding))
    assert spreadsheet.csv_text(path) == f"input,expected\n{text}"


def test_a_formulas_error_is_no_phrase(project):
    assert "a formula's error" in imported(project, "a.csv", "input,must_not_include\nHi,#REF!\n", code=2).stderr


def test_a_space_may_follow_a_closing_quote(project):
    imported(project, "a.csv", 'input,expected\n"Say ""a"" ,""b"" " ,"Yes" \n')
    assert cases(project, "id") == [{"input": 'Say "a" ,"b"', "expected": "Yes"}]


def test_a_bar_between_keywords_is_not_taken_for_and(project):
    sheet = "input,keywords\nHi,cannot|can't\n"
    assert "may mean 'or'" in imported(project, "a.csv", sheet, "--map", "keywords=must_include", code=2).stderr
    imported(project, "a.csv", sheet, "--map", "keywords=must_include_any")
    assert cases(project)[0]["must_include_any"] == ["cannot", "can't"]


def test_only_keywords_are_split_at_marks(project):
    sheet = 'input,keywords,must_not_contain\nHi,"tea; 1,540, milk",{}\n'
    flags = ["--map", "keywords=must_include"]
    assert "one phrase or several" in imported(project, "a.csv", sheet.format("a|b"), *flags, code=2).stderr
    imported(project, "a.csv", sheet.format(""), *flags)
    assert cases(project)[0]["must_include"] == ["tea", "1,540", "milk"]


def test_a_formula_that_was_never_calculated_is_refused(project):
    book = Workbook()
    book.active.append(["question", "expected", "must_include"])
    book.active.append(["Sum?", "=40+2", "4"])
    book.save(project.root / "a.xlsx")
    assert "never calculated" in project("import", "a.xlsx", code=2).stderr
