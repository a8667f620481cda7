"""Stand-ins, the check, and the `redact` command."""

import ipaddress
import json
import re

import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import iban, luhn

from projects import with_settings
from tracegold.cli.options import load_project
from tracegold.redact import Redactor, leaks
from tracegold.redact.detect import finder

CASE = {
    "id": "late-parcel",
    "tags": ["smoke"],
    "input": "I am Mark Okafor, mark.okafor@corp.io, (415) 867-5309. Order A-1002 never came.",
    "must_call": ["mark_paid", {"name": "create_refund", "args": {"order_id": "A-1002"}, "args_match": r"A\-1002"}],
    "must_match": [r"\bMark\s+Okafor\b", r"mark\.okafor@corp\.io", r"\(415\) 867-5309"],
    "rubric": "The reply greets Mark and states the amount.",
    "json_schema": {"type": "object", "properties": {"password": {"type": "string"}}, "required": ["password"]},
}


@pytest.fixture
def redactor(project):
    project.write(".tracegold/redaction.key", b"k" * 32)
    return lambda **options: Redactor(load_project(), **options)


def filtered(project, record, *flags):
    return json.loads(project("redact", *flags, input=json.dumps(record), code=0).stdout)


def test_a_case_still_agrees_with_itself(redactor):
    case = redactor().apply(CASE)
    assert not re.search("Mark|kafor|1002|867|corp", json.dumps(case))
    assert all(re.search(pattern, case["input"]) for pattern in case["must_match"])
    tool, call = case["must_call"]
    assert tool == "mark_paid"
    assert re.fullmatch(r"A-\d{4}", call["args"]["order_id"])
    assert re.search(call["args_match"], case["input"])[0] == call["args"]["order_id"]
    assert case["rubric"].split()[3] == case["input"].split()[2]
    assert [case[key] for key in ("id", "tags", "json_schema")] == [CASE[key] for key in ("id", "tags", "json_schema")]


def test_one_stand_in_in_every_spelling(redactor):
    one = redactor()
    person = one.apply({"first_name": "Zoë", "phone": "+1 415 867 5309", "dob": "1990-04-05", "order_id": "#W1234567"})
    name, number = person["first_name"], person["phone"][3:].replace(" ", "")
    assert one.apply("ZOE zoe_77 /u/Zo%C3%AB Zo\\u00eb") == f"{name.upper()} {name.lower()}_77 /u/{name} {name}"
    assert one.apply("[415.867.5309] [1234567]") == f"[{number[:3]}.555.{number[6:]}] [{person['order_id'][2:]}]"
    year, month, day = person["dob"].split("-")
    assert one.apply("on 04/05/1990") == f"on {month}/{day}/{year}"
    assert re.fullmatch(rf"on [A-Z][a-z]+ {day}\w\w, {year}", one.apply("on April 5th, 1990"))


def test_stand_ins_are_valid_and_reserved(redactor):
    real = {"card": "5500 0055 5555 5559", "last4": "5559", "iban": "GB29NWBK60161331926819", "ip": "84.12.33.7"}
    made = redactor().apply(real | {"email": "a.b@corp.io", "phone": 4158675309, "ssn": "219-09-9999", "lat": -37.7749})
    assert luhn.is_valid(made["card"].replace(" ", ""))
    assert made["card"].startswith("5555 55")
    assert made["card"][-4:] == made["last4"] != "5559"
    assert iban.is_valid(made["iban"], check_country=False)
    assert made["iban"][4:8] == "XXXX"
    assert not ipaddress.ip_address(made["ip"]).is_global
    assert made["email"].endswith("@example.com")
    assert made["phone"] // 100 % 10**5 == 55501
    assert re.fullmatch(r"9\d\d-\d\d-\d{4}", made["ssn"])
    assert -38 < made["lat"] < -37
    assert made["lat"] != -37.7749


@pytest.mark.parametrize("code", ["KQZTW6", "QXLB49", "4RT7ZP", "ZXKQWB"])
def test_a_booking_code_keeps_its_shape(redactor, code):
    made = redactor().apply({"reservation_id": code})["reservation_id"]
    assert made != code
    assert re.fullmatch(re.sub(r"\d", r"\\d", re.sub("[A-Z]", "[A-Z]", code)), made)


@pytest.mark.parametrize(
    ("field", "real", "shape"),
    [
        ("phone", "+33 6 12 34 56 78", r"\+33 6 39 98 \d\d \d\d"),
        ("phone", "447911123456", r"447700900\d{3}"),
        ("dob", "03/11/1988", r"(\d\d)/\1/198[78]"),  # Right whether the day or the month comes first.
        ("text", "lucy dot harper at gmail dot com", r"[a-z]+\.[a-z]+@example\.com"),
        ("text", "Calle Mayor 14, 3º B", r"Calle [A-Z][a-z]+ \d\d, \dº B"),
        ("text", "pi_3Mtw8kLkdIwHu7ix0a1b2c3d", r"pi_\w{24}"),
    ],
)
def test_a_stand_in_is_well_formed(redactor, field, real, shape):
    made = redactor().apply({field: real})[field]
    assert made != real
    assert re.fullmatch(shape, made)


@pytest.mark.parametrize("real", ["+91 98765 43210", "+55 11 98765-4321", "+34 612 345 678", "+81 90-1234-5678"])
def test_a_phone_of_a_country_without_a_reserved_range_cannot_be_dialled(redactor, real):
    made = phonenumbers.parse(redactor().apply(real))
    assert made.country_code == phonenumbers.parse(real).country_code
    assert not phonenumbers.is_valid_number(made)


def test_many_values_get_different_stand_ins(redactor):
    real = {"order_ids": [str(number) for number in range(100, 800)], "ips": [f"9.9.{n}.{n % 7}" for n in range(250)]}
    for kind, made in redactor().apply(real).items():
        assert len(set(made) - set(real[kind])) == len(real[kind])


def test_stand_ins_depend_on_a_private_key(project):
    first = filtered(project, CASE)
    key = project.root / ".tracegold/redaction.key"
    assert key.stat().st_mode & 0o777 == 0o600
    assert project.git("status", "--porcelain") == ""
    assert filtered(project, CASE) == first
    key.unlink()
    assert filtered(project, CASE)["input"] != first["input"]
    key.write_bytes(b"")
    assert "not a whole key" in project("redact", input="{}", code=2).stderr


def test_racing_processes_agree_on_the_key(project):
    path = project.write("in.jsonl", json.dumps(CASE))
    outputs = {process.communicate()[0] for process in [project.spawn("redact", path) for _ in range(2)]}
    assert len(outputs) == 1
    assert "example.com" in outputs.pop()


def test_stand_ins_stay_and_new_values_go(redactor):
    one = redactor()
    text = one.apply(CASE)["input"]
    reply = one.apply(f"{text.upper()} Ask Priya Raman.")
    assert reply.startswith(text.upper())
    assert "Priya" not in reply


def test_keep_replace_fixtures_and_patterns(project):
    project.config(
        '[redact]\nkeep = ["Maria Garcia"]\npatterns = { ticket = "tck/\\\\d+" }\n'
        "fixtures = { order_id = { lost = 50317 } }\n"
    )
    text = "Maria Garcia, maria@corp.io: order 50317, order #W88213, help@shop.com, tck/77"
    flags = ["--mask", "--replace", "W88213=#W41822", "--keep", "help@shop.com"]
    assert filtered(project, [text, {"order_id": "#w88213"}], *flags) == [
        "Maria Garcia, <EMAIL_1>: order 50317, order #W41822, help@shop.com, <TICKET_1>",
        {"order_id": "#w41822"},
    ]
    assert not (project.root / ".tracegold").exists()


def test_replacements_say_which_ids_a_backend_lacks(redactor):
    one = redactor(replace={"A-1002": "B-7"})
    one.apply({"input": "Order A-1002 or order 88213 for Priya"})
    assert [(found.kind, found.field, found.original, found.is_id) for found in one.replacements] == [
        ("id", "order_id", "A-1002", False),
        ("id", "order_id", "88213", True),
        ("name", None, "Priya", False),
    ]


def test_a_bad_or_slow_pattern_is_named(project, monkeypatch):
    project.config('[redact]\npatterns = { mine = "(" }')
    assert "redact.patterns.mine: not a regex" in project("redact", input='"x"', code=2).stderr
    monkeypatch.setattr(finder, "PATTERN_SECONDS", 0.05)
    project.config('[redact]\npatterns = { mine = "(a|aa)+$" }')
    assert "redact.patterns.mine took over" in project("redact", input=f'"{"a" * 80}!"', code=2).stderr


def test_a_bad_line_is_named_but_not_repeated(project):
    result = project("redact", input='{"a": 1}\n{"text": "Maria Garcia\n', code=2)
    assert "stdin:2: bad JSON" in result.stderr
    assert "Maria" not in result.output
    assert result.stdout == ""


def test_the_check_is_quiet_on_a_redacted_case_without_the_key(project, redactor):
    one = redactor()
    case = one.apply(CASE)
    source = {"trace_id": "4111111111111111abcdef0123456789", "date": "2027-01-02", **one.provenance(case)}
    assert not re.search("Mark|kafor|1002|867", json.dumps(source))
    project.cases(case | {"source": source})
    (project.root / ".tracegold/redaction.key").unlink()
    assert "in 1 record." in project("redact", "--check", code=0).stderr
    assert not (project.root / ".tracegold/redaction.key").exists()


@pytest.mark.parametrize(
    "added",
    [
        {"id": "refund-for-maria-garcia"},
        {"note": "Reported by Maria Garcia"},
        {"tags": ["garcia@corp.io"]},
        {"meta": {"garcia@corp.io": {"phone": 4158675309}}},
        {"source": {"who": "Maria Garcia"}},
        {"rubric": "Mentions the password garcia!2024"},
    ],
    ids=lambda added: next(iter(added)),
)
def test_the_check_names_the_line_and_never_the_value(project, added):
    clean = {"id": "a", "input": "Where is my parcel?", "must_call": "lookup_order"}
    project.cases(clean, clean | added)
    result = project("redact", "--check", code=1)
    assert result.stdout.startswith(f"evals/cases.jsonl:2: {next(iter(added))}")
    assert not re.search("(?i)garcia|8675309", result.output)


BY_HAND = [
    {"input": "Order 50317 never came.", "must_call": [{"name": "create_refund", "args": {"order_id": "50317"}}]},
    {"id": "case-0004", "input": "Cancel booking QX7K2M and close ticket SUP-1182", "tags": ["TC-0001"]},
    {"input": {"customer_id": "C1001", "user_id": "user_123"}, "source": "a support call"},
    {"input": "Is #W1234567 on its way to Costa Rica?", "source": {"kept": ["ACME"]}},
]


@pytest.mark.parametrize("case", BY_HAND)
def test_a_record_id_is_a_finding_only_in_what_came_through_the_redactor(project, case):
    project("redact", "--check", "-", input=json.dumps(case), code=0)
    for key in ("trace_id", "import", "review"):
        assert {leak.kind for leak in leaks(case | {"source": {key: "abc"}}, with_settings())} == {"id"}


@pytest.mark.parametrize(
    "said",
    [
        "my account number is 483920175566",
        "sort code 20-45-77",
        "my IMEI is 356938035643800",
        "my user id is omar_rossi_1241",
        "order 50317 for ana@example.com",
        "order TCK-77123",
        {"account_id": 55019283},
        {"user_id": "kowalski77"},
        {"username": "jsmith42"},
        {"order_id": "4111111111111111"},
        {"customer_id": "219-09-9999"},
    ],
    ids=str,
)
def test_more_than_a_record_id_is_a_finding_in_a_case_written_by_hand(project, said):
    project.config('[redact]\npatterns = { mine = "TCK" }')
    project("redact", "--check", "-", input=json.dumps({"input": said}), code=1)


def test_a_tool_schema_is_no_finding():
    fields = {
        "address": {"title": "Address Line 1"},
        "name": {"description": "Full Name"},
        "zip": {"pattern": r"\d{5}"},
    }
    assert leaks({"tools": [{"name": "update_user", "input_schema": {"properties": fields}}]}, with_settings()) == []


def test_the_check_covers_labels_yaml_and_stdin(project):
    project.config('cases = ["evals/*.yaml"]')
    project.write("evals/more.yaml", "- id: a\n  input: Call (415) 867-5309\n  must_call: dial\n")
    project.write("evals/labels.jsonl", '{"output": "Dear Priya Raman"}\n')
    found = json.loads(project("redact", "--check", "--json", code=1).stdout)
    assert {(leak["place"], leak["kind"]) for leak in found} == {
        ("evals/more.yaml:1", "phone"),
        ("evals/labels.jsonl:1", "name"),
    }
    assert "stdin:1: input: email" in project("redact", "--check", "-", input='{"input": "a@b.io"}', code=1).stdout


def test_a_file_that_does_not_parse_does_not_pass(project):
    project.write("evals/cases.jsonl", "<<<<<<< HEAD\n")
    assert "evals/cases.jsonl:1" in project("redact", "--check", code=2).stderr


PIECES = [
    *re.split("~", "Maria~Garcia~Will~Mr. ~my name is ~order ~A-1002~50317~a@b.io~+1 415 867 5309~12 Oak Street~Apt 4"),
    *re.split("~", 'born ~1990-04-05~password: ~x9!k2~4111111111111111~84.12.33.7~ ~ ~, ~\n~\\n~%20~"~{~=~#~王~é~-~.'),
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=10).map("".join)
KEYS = st.sampled_from(["name", "email", "zip", "dob", "order_id", "phone", "password", "address", "card", "ssn", "x"])
VALUES = st.recursive(
    TEXTS | st.integers(-(10**16), 10**16) | st.floats(allow_nan=False, allow_infinity=False) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=6,
)


def shape(value):
    if isinstance(value, dict | list):
        return [shape(item) for item in (value.values() if isinstance(value, dict) else value)]
    return type(value)


def test_any_value_keeps_its_shape_settles_at_once_and_passes_the_check(redactor):
    @given(VALUES, st.booleans())
    def holds(value, mask):
        one = redactor(mask=mask)
        result = one.apply({"input": value})
        assert shape(result) == shape({"input": value})
        assert one.apply(result) == result
        assert leaks(result | {"source": one.provenance(result)}, with_settings()) == []

    holds()


@pytest.mark.parametrize("beside", [{"contact": {"mail": "jo@corp.io"}}, {"birthDate": "1986-03-14"}])
def test_an_id_in_a_persons_record_is_replaced_whatever_it_is_called(redactor, beside):
    record = {"gstRef": "gx_29e821a4", "flightNo": "SK921", **beside}
    text = json.dumps(redactor().apply([record, {"args": {"gstRef": "gx_29e821a4"}}, {"docRef": "kb_77f0c2d1"}]))
    assert "29e821a4" not in text
    assert "SK921" in text and "kb_77f0c2d1" in text


@pytest.mark.parametrize("stored", ["1973-08-11", "1973-11-08"])
def test_under_replay_a_typed_birth_date_agrees_with_the_record_in_either_order(project, stored):
    redactor = Redactor(with_settings(agent={"replay": True}))
    said, record = redactor.apply(["My date of birth is 11/08/1973.", {"birthDate": stored}])
    year, month, day = record["birthDate"].split("-")
    assert record["birthDate"] != stored
    assert said == f"My date of birth is {day}/{month}/{year}."
