"""`export --from`: observations in files."""

import json

import pytest

from fakes.langfuse import RECORDED, turn

LOOKUP = [("lookup_order", {"order_id": "A-1"})]


def stored(project):
    lines = project("traces", "--all", "--json", code=0).stdout.splitlines()
    found = {trace["trace_id"]: trace for trace in map(json.loads, lines)}
    assert len(found) == len(lines)
    return found


ROWS = turn("a", "Grüß dich\u2028注文", at="2024-05-01T10:00:00Z", calls=LOOKUP, tags=["süß\u2028"])
ROWS += turn("b", at="2024-05-02T10:00:00Z")
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + LINES.replace("\n", "\r\n\r\n").strip(),
        LINES.encode("utf-16"),
        LINES + "\ufeff" + LINES,
        "".join(json.dumps(row) + "\n" for row in ROWS[::2] + ROWS[1::2]),
        LINES.replace("\n", ",\n"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "[" + ",\n".join(map(json.dumps, ROWS)) + "]",
        json.dumps({"data": ROWS[:2], "meta": {}}) + json.dumps({"data": ROWS[2:]}),
        json.dumps({"data": ROWS[:2]}, indent=1) + "\n" + json.dumps({"data": ROWS[2:]}, indent=1),
        json.dumps([{"data": ROWS[:2]}, {"data": ROWS[2:]}]),
    ],
    ids=range(11),
)
def test_files_as_people_save_them(project, content):
    project("export", "--from", project.write("clean.jsonl", LINES), code=0)
    clean = stored(project)
    assert clean["a"]["input"] == "Grüß dich\u2028注文"
    (project.root / ".tracegold/traces.db").unlink()
    assert not project("export", "--from", project.write("../saved", content), code=0).stderr
    assert stored(project) == clean


def test_recorded_files(project):
    names = ["legacy-mode-trace-by-id", "observations-filter-trace-ids", "scores-v3-all-fields"]
    said = project("export", *(f"--from={RECORDED}/api/{name}.json" for name in names), code=0).stdout
    assert "4 traces (4 new) and 5 scores" in said
    assert "4 of 4 could be read" in said
    assert stored(project)["5c96bced8b019c744827c3f10ac8000b"]["scores"][0]["value"] is True


def test_a_trace_split_over_two_exports_is_joined(project):
    for part in (ROWS[:1], ROWS[1:]):
        project("export", "--from", project.write("part.json", json.dumps(part)), "--until", "2024-05-02", code=0)
    assert [len(trace["tool_calls"]) for trace in stored(project).values()] == [1]


def test_bad_lines_are_named_and_the_rest_is_kept(project):
    result = project("export", "--from", project.write("x.jsonl", LINES + '{"id": "cut\n[1]\n' + "[" * 999_999), code=0)
    assert "x.jsonl:6: bad JSON" in result.stderr
    assert "x.jsonl:7: no id" in result.stderr
    assert "x.jsonl:8: bad JSON (nested too deeply" in result.stderr
    assert len(stored(project)) == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,input\n1,hi\n", "x:2: no id and traceId"),
        ('{\n "data": [\n  {"id": 1,,}\n ]\n}', "x:3: bad JSON"),
        ('{"id": "case", "input": "hi"}', "x:1: no id and traceId"),
        (b"\n" + LINES.encode("cp1252", "replace"), "x:2: not UTF-8"),
    ],
)
def test_a_file_of_something_else(project, content, words):
    assert words in project("export", "--from", project.write("x", content), code=2).stderr
