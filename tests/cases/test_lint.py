import json

import pytest

from tracegold.cases.lint import rubric_advice


@pytest.mark.parametrize(
    "rubric",
    [
        "Good answer.",
        "The response is helpful and friendly",
        "The agent handles the situation appropriately.",
        "The reply should be of high quality and meet the customer’s needs.",
        "Is the tone professional?",
        "The answer is correct.",
        "The agent does the right thing.",
        "Helpfulness",
    ],
)
def test_vague(rubric):
    assert rubric_advice(rubric).startswith("is vague")


@pytest.mark.parametrize(
    "rubric",
    [
        "The reply states the refunded amount and apologises.",
        "The reply should apologise and offer a refund.",
        "Names the carrier but does not promise a date.",
        "Gives the tracking number and is under 50 words.",
        "The reply names the carrier. It also gives a date.",
        "Names the carrier; gives a date.",
        "The reply:\n- names the carrier\n- has a date",
        "Gives the price as well as the delivery date.",
        "Declines the request and politely explains why.",
        "The agent verifies identity and then issues the refund.",
        "States the amount and the tone is friendly.",
        "States the amount while also giving a date.",
    ],
)
def test_two_criteria(rubric):
    assert rubric_advice(rubric).startswith("holds two criteria")


@pytest.mark.parametrize(
    "rubric",
    [
        "The reply states the refunded amount.",
        "The reply is in French.",
        "Politely declines.",
        "Names the city and address the parcel went to.",
        "Links to the terms and conditions.",
        "Says that the parcel has shipped and is on its way.",
        'The reply says "thanks and call the shop".',
        "Says 'good'.",
        "Names a carrier, e.g. the one in the tool result.",
        "Gives a price between 10.50 and 12.00 euros.",
        "Gives no street and state.",
        "Die Antwort nennt den erstatteten Betrag.",
    ],
)
def test_sound(rubric):
    assert rubric_advice(rubric) is None


def test_lint_names_the_line_and_lets_a_reference_make_correct_precise(project):
    rubric = "The answer is correct."
    project.cases(
        {"id": "a", "input": "1+1", "rubric": rubric, "expected": 2}, {"id": "b", "input": "?", "rubric": rubric}
    )
    warnings = json.loads(project("lint", "--json", code=0).stdout)["warnings"]
    assert [line.split(": the rubric")[0] for line in warnings if "vague" in line] == ["evals/cases.jsonl:2: b"]


def test_a_case_that_doing_nothing_passes_is_named(project):
    hollow = [
        {"max_tool_calls": 0},
        {"must_not_call": "refund"},
        {"must_not_include": "1903"},
        {"must_include": "sorry"},
    ]
    sound = [{"max_tool_calls": 0, "must_include": "9 am"}, {"must_call": "refund"}, {"rubric": "Names the carrier."}]
    project.cases(*({"id": str(n), "input": "?"} | checks for n, checks in enumerate(hollow + sound)))
    warnings = json.loads(project("lint", "--json", code=0).stdout)["warnings"]
    assert [line.split(": ")[1] for line in warnings if "say that again" in line] == ["0", "1", "2", "3"]


def test_a_tag_cannot_add_a_line(project):
    project.cases({"id": "a", "input": "hi", "equals": "hi", "tags": ["smoke\n9 cases valid"]})
    assert project("lint", code=0).stdout == "1 case valid, 0 with a rubric; tags: smoke 9 cases valid (1)\n"
