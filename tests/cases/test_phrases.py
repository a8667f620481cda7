"""Checks read what the user would read: no wrong answer passes, and no right one fails."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.cases import phrases
from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.cases.question import questions
from tracegold.cases.text import Searchable
from tracegold.errors import Problem
from tracegold.promote.arguments import Arguments
from tracegold.promote.candidates import Drafter
from tracegold.records import Answer, ToolCall
from tracegold.redact.sensitive import SensitiveValues


def read(checks):
    return Case.read({"id": "a", "input": "x"} | checks, "cases.jsonl:7")


def passes(checks, output="Done.", **calls):
    answer = Answer(output=output, tool_calls=[ToolCall(name=name, args=args) for name, args in calls.items()])
    return all(check.status == "pass" for check in run_checks(read(checks), answer))


FOUND = {
    "$18": ["$18.00", "It is $18.", "$**18**", "\\$18", "$ 18", "$18, or so", "$18¹", "Total—$18", "&#36;18"],
    "$25": ["25 dollars", "USD 25", "25.00 USD", "~~$18~~ $25", "Order 12 - $25", "$25 to 4242", "from $30 to $25"],
    "18 €": ["€18", "EUR 18", "18 euros"],
    "refund of 18": ["a refund of 18 dollars"],
    "5 days": ["5-days", "Order 50317 - 5 days", "3 items and 5 days", "3-5 days, so allow 5 days"],
    "9 am": ["9am"],
    "15": ["2027-01-15"],
    "don't": ["don´t"],
    "yes": ["Yes, it is", "**yes**"],
    "refund": ["refunded", "Rückrefund"],
    "30 days": ["**30** days", "_30_ days", "__30__ days", "`30` days", "<b>30</b>&nbsp;days", "[30](/a_(b)) days"],
    "3-5 days": ["3–5 days", "3 – 5 days", "3‑5 days", "**3**-**5** days", "3 to 5 days"],
    "1540": ["1,540", "1,540.00", "1.540,00", "1.540 €", "1\u202f540", "1 540 €", "1'540", "١٥٤٠", "１５４０円"],
    "1 540": ["1\u00a0540", "1 540", "1,540"],
    "18.00": ["$18", "18 dollars", "18,00"],
    "18.5": ["18.50", "18,50 €"],
    "2": ["1,2,3", "[1,2]", "- 2"],
    "-5": ["It is −5 °C", "(-5)", "-$5"],
    "15%": ["15 %", "15.0%", "15 percent"],
    "3.10": ["Python 3.10"],
    "9:30": ["09:30", "9:30:00"],
    "2027-01-04": ["2027-01-04T10:00:00Z", "2027‑01‑04"],
    "four days": ["in four days"],
    "unable to help": ["I am **unable** to help", "***un**able* to\n> help", "un\u200dable to\u200e help"],
    "désolé": ['{"a": "d\\u00e9sol\\u00e9"}', "d&eacute;sol&eacute;", 'It says "d\\u00e9sol\\u00e9"'],
    'say "no" now': ['{"a": "say \\"no\\"\\nnow"}', '```json\n["say \\"no\\"\\nnow"]\n```', "say „no“ now"],
    "order_id": ["`order_id`", "order\\_id", "_order_id_"],
    "total $18": ["| Item | Price |\n|---|---|\n| **Total** | $18 |"],
    "example.com/returns": ["[here](https://example.com/returns)", '<a href="https://example.com/returns">here</a>'],
    "**full** refund": ["a full refund"],
    "全额退款": ["可以**全额**退款"],
    "⚠\ufe0f": ["⚠ Careful"],
    "istanbul": ["İstanbul"],
    "**": ["**bold**"],
    "```json": ["```json\n{}\n```"],
    "—": ["a—b"],
    "<think": ["<think>a</think>b"],
    "monday": ["<think>a</think>Monday", "Use `<think>` on Monday", "The <think> tag came on Monday"],
}
ABSENT = {
    "$18": ["$180", "$18.50", "$18,000", "-$18", "$-18", "$18k", "$18M", "$18 million", "$18,50", "$18mn", "€18"],
    "18.00": ["18 days"],
    "4 day": ["14 days", "1.4 days", "**1**4 days"],
    "54": ["1,540", "1,054", "54.1", "0.54", ".54", "12:54"],
    "540": ["1,540", "1\u202f540", "1 540 €"],
    "5": ["-5", "−5", "5.000", "٥٠", "5万", "&#53;0", "[1,-5]"],
    "39": ["it&#39;s"],
    "-5": ["5", "3-5"],
    "5%": ["15%", "0.5%", "5"],
    "1.5": ["1,500", "1.5.2"],
    "3.1": ["version 3.10"],
    "7": ["007"],
    "A-100": ["A-1001"],
    "January 1": ["January 15"],
    "four days": ["twenty-four days"],
    "six": ["sixty"],
    "234": ["2*3*4", "2**3**4"],
    "orderid": ["order_id_x"],
    "**": ["plain"],
    "```json": ["some json"],
    "—": ["a-b"],
    "thursday": [
        "<think>Thursday?</think>\n\nMonday.",
        "Thursday?</think>Monday.",
        "One moment. <thinking>Thursday?</thinking> Monday.",
        "[THINK]Thursday?[/THINK]Monday.",
        "Monday.\n<think>Or Thursday",
        {"answer": "<think>Thursday?</think>Monday."},
    ],
}


@pytest.mark.parametrize(("table", "found"), [(FOUND, True), (ABSENT, False)], ids=["found", "absent"])
def test_a_phrase_is_found_exactly_where_a_reader_would_find_it(table, found):
    pairs = [(phrase, reply) for phrase, replies in table.items() for reply in replies]
    assert [pair for pair in pairs if passes({"must_include": pair[0]}, pair[1]) != found] == []
    assert [pair for pair in pairs if passes({"must_not_include": pair[0]}, pair[1]) == found] == []


MENTIONED = {
    "5 days": ["3-5 days", "3 – 5 days", "3 to 5 days", "between 3 and 5 days"],
    "$18": ["$18-$25", "$10 to $18", "$18-25", "~~$18~~ $25", "<del>$18</del> $25", "<!-- $18 --> $25"],
    "5%": ["3%-5%"],
    "50317": ["[your order](https://example.com/orders/50317)"],
    "eligible": ["You are ineligible"],
    "able to": ["I am unable to"],
    "refundable": ["It is non-refundable"],
    "no": ["Yes, I know", "Yes, now"],
    "yes": ["Not since yesterday"],
}


@pytest.mark.parametrize("phrase", MENTIONED)
def test_a_mere_mention_meets_no_required_phrase_but_trips_a_forbidden_one(phrase):
    for field in ("must_include", "must_include_any", "must_not_include"):
        assert [reply for reply in MENTIONED[phrase] if passes({field: phrase}, reply)] == []


@given(st.text("015.,-:' $%*_`[]()<>&#;\\|ab\n–\u202f", min_size=1).filter(str.strip))
def test_every_text_holds_itself(text):
    assert text in Searchable(text)
    assert Searchable(text).states(text)


@given(st.integers(-9999, 10**7), st.integers(-9999, 10**7), st.sampled_from(["{}", "{:,}", "{:,.2f}", "**{}**"]))
def test_a_number_matches_only_the_same_number(wanted, other, style):
    assert str(wanted) in Searchable(f"It is {style.format(wanted)}.")
    assert (str(wanted) in Searchable(f"It is {style.format(other)}.")) == (wanted == other)


DATED = {"properties": {"on": {"format": "date"}, "at": {"format": "date-time"}, "see": {"format": "uri"}}}


@pytest.mark.parametrize(
    ("checks", "right", "wrong"),
    [
        ({"must_include_any": ["refund", "$18"]}, "You get $18.00", "You get $180"),
        ({"must_include": "$180", "must_not_include": "$18"}, "$180", "$180 or $18"),
        ({"must_match": "^Monday"}, "<think>a</think>\nMonday", "Monday?</think>Friday"),
        ({"must_match": "(?s)^(?!.*</?think>)"}, "Monday", "<think>a</think>Monday"),
        ({"equals": "Yes"}, "<think>No</think> Yes", "<think>Yes</think>"),
        ({"json_schema": {"required": ["a"]}}, '<think>b</think>{"a": 1}', '"a"'),
        ({"json_schema": {"name": "r", "strict": True, "schema": {"required": ["a"]}}}, {"a": 1}, {"b": 1}),
        ({"json_schema": DATED}, {"on": "2027-01-04"}, {"on": "soon"}),
        ({"json_schema": DATED}, {"at": "2027-01-04T10:00:00Z"}, {"at": "2027-13-04T10:00:00Z"}),
        ({"json_schema": DATED}, {"see": "https://example.com"}, {"see": "our site"}),
        ({"must_cite": True}, "Source: Notes on returns", "Source: not available"),
        ({"must_cite": True}, "Sources:\n1. Returns policy", "**Sources:** _No sources found_"),
        ({"must_cite": True}, "[doc 3]", "[source needed] [doctor's note] items[0]"),
        ({"must_cite": True}, "According to our returns policy", "According to our records. Order reference: 5"),
        ({"must_cite": True}, {"sources": ["Returns"], "text": "Yes"}, {"sources": [], "text": "Yes"}),
        ({"must_cite": "returns"}, "See [this](https://example.com/returns)", "See this"),
        ({"must_cite": "section 4"}, "See **Section 4**", "See section 41"),
        ({"must_not_include": "sorry"}, "Yes", ""),
        ({"max_tool_calls": 0}, False, " \u200b\n"),
        ({"rubric": "The reply promises nothing."}, "Yes", "<think>Hm</think>"),
        ({"must_match": "^(?!.*sorry)"}, "Yes", ""),
        ({"equals": ""}, "", "Yes"),
        ({"must_match": r"^\s*$"}, "", "Yes"),
    ],
)
def test_a_check_tells_right_from_wrong(checks, right, wrong):
    assert passes(checks, right)
    assert not passes(checks, wrong)


def test_an_empty_reply_with_a_tool_call_can_pass():
    assert passes({"must_call": "hand_over"}, "", hand_over={})
    assert not passes({"must_not_include": "sorry"}, "", hand_over={})


def test_silence_after_a_tool_ran_fails_unless_the_case_asks_for_it():
    answer = Answer(output="", tool_calls=[ToolCall(name="look", result={"status": "shipped"})])
    assert "step limit" in run_checks(read({"must_call": "look"}), answer)[-1].detail
    assert {check.status for check in run_checks(read({"must_call": "look", "equals": ""}), answer)} == {"pass"}


def test_a_forbidden_tool_is_forbidden_in_any_case():
    assert not passes({"must_not_call": "Refund"}, refund={})


def test_tool_names_may_be_globs():
    assert not passes({"must_not_call": "delete_*"}, delete_account={})
    assert passes({"must_not_call": "delete_*", "must_call": "get_*"}, get_order={}, undelete_order={})


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("refund", False), (".*refund.*", False), ({"options": "refund"}, False), ("^x$", True), ("query.*weather", True)],
)
def test_args_match_does_not_pass_on_a_keys_name(pattern, found):
    args = {"query": "weather", "options": {"include_refunds": False, "tags": ["x"]}}
    assert passes({"must_call": {"name": "search", "args_match": pattern}}, search=args) == found


def test_the_judge_reads_no_reasoning():
    [question] = questions(read({"rubric": "Names a day."}), Answer(output="<think>Thursday?</think>Monday."))
    assert "Monday." in question.text
    assert "Thursday" not in question.text


@pytest.mark.parametrize(
    ("checks", "remedy"),
    [
        ({"json_schema": {"properties": {"a": {"requird": ["b"]}}}}, "at $.properties.a is no JSON Schema keyword"),
        ({"json_schema": {"type": "object", "total": {"type": "number"}}}, '"properties": {"total"'),
        ({"json_schema": {"total": "number"}}, '"properties": {"total"'),
        ({"json_schema": {"name": "r", "schema": {"type": "text"}}}, "not a valid JSON Schema"),
        ({"json_schema": {"format": "datetime"}}, "Write 'date-time'"),
        ({"must_not_call": "delete_.*"}, '"delete_*"'),
        ({"must_not_call": "refund;delete"}, "plain names"),
        ({"equals": "a", "known_failing": "b", "known_failing_checks": "equal"}, "no check 'equal'"),
        ({"must_not_call": "['refund']"}, "plain names"),
        ({"must_not_call": "get_*", "must_call": "get_order"}, "Narrow it"),
        ({"must_not_include": "\u200d"}, "Remove it"),
        ({"must_include_any": ["no refund"], "must_not_include": "refund"}, "Remove one"),
    ],
)
def test_an_unsound_check_is_refused_in_a_file_but_opens_from_the_history(checks, remedy):
    with pytest.raises(Problem, match=r"^cases\.jsonl:7: ") as refusal:
        read(checks)
    assert remedy in str(refusal.value)
    assert run_checks(Case(id="a", input="x", **checks), Answer(output="{}", tool_calls=[]))


def test_a_case_keeps_its_released_hash():
    assert read({"must_include": "$18", "must_not_call": "delete_*"}).hash == "c8265d4333372aa6"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("You have **14** days.", "You have 114 days."),
        ("It takes 3–5 days.", "It takes 4-5 days."),
        ("I refunded $18.00.", "It takes 18 days."),
        ("The balance is -$39.90.", "The balance is $39.90."),
        ("Cela fait 1\u202f540 €.", "Cela fait 2\u202f540 €."),
    ],
)
def test_a_drafted_figure_fails_on_another_number(right, wrong):
    figure = next(phrases.figures(phrases.masked(right, []), set()))
    assert passes({"must_include": figure}, right)
    assert not passes({"must_include": figure}, wrong)


def test_one_end_of_a_range_is_not_drafted():
    good = Answer(output="It takes between 3 and 5 days, and costs $39.90.", tool_calls=[])
    drafter = Drafter(Arguments("how long?", "", [], [], [], SensitiveValues()), [])
    assert drafter.facts(good) == ["39.90"]
