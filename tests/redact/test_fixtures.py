"""`--replace REAL=FIXTURE` means the same to `redact`, `import` and `promote`."""

import json

import pytest

from fakes.langfuse import turn

TRACE = "a" * 32
SAID = "I am Maria Okonkwo. Order 88213 never came. Mail maria.o@gmail.com, zip code 98187. Box blue7."
CONFIG = """[redact.fixtures]
order_id = { lost = "50317", olivia = "41822" }
email = { olivia = "olivia@shop.test" }
name = { olivia = "Olivia Park" }
postcode = { olivia = "95119", north = "10001" }
"""


@pytest.fixture(params=["redact", "import", "promote"])
def replace(request, project):
    """Runs the command on SAID with one --replace."""
    project.config(CONFIG)
    file = project.write("../row.jsonl", json.dumps({"input": SAID, "must_include": "sorry"}))
    args = {"redact": [file], "import": [file, "--dry-run"]}.get(request.param)
    if not args:
        rows = "\n".join(map(json.dumps, turn(TRACE, SAID, "No idea.")))
        project("export", "--from", project.write("../rows.jsonl", rows), code=0)
        args = [TRACE, "--must-include", "sorry", "--no-verify", "--dry-run"]
    return lambda flag, code=0: project(request.param, *args, "--replace", flag, code=code)


@pytest.mark.parametrize(
    ("flag", "written"),
    [
        ("88213=lost", "Order 50317 never"),
        (" 88213 = 60001 ", "Order 60001 never"),
        ("88213=olivia", "Order 41822 never"),
        ("maria.o@gmail.com=olivia", "Mail olivia@shop.test"),
        ("98187=olivia", "zip code 95119"),
        ("Maria Okonkwo=olivia", "I am Olivia Park"),
        ("blue7=postcode.olivia", "Box 95119"),
    ],
)
def test_a_name_stands_for_the_fixture_of_the_values_kind(replace, flag, written):
    assert written in replace(flag).stdout


@pytest.mark.parametrize("flag", ["blue7=olivia", "maria.o@gmail.com=north"])
def test_a_name_that_does_not_fit_is_refused(replace, flag):
    said = replace(flag, code=2).stderr
    assert "Name it in full" in said
    assert "maria" not in said


def test_it_needs_two_values(replace):
    assert "needs two values" in replace("88213=", code=2).stderr
