"""What counts as someone's health or finances. Every person and sentence here is invented."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.redact.sensitive import SensitiveValues, facts, masked


def asked(question, reply):
    return {"history": [{"role": "assistant", "content": question}], "input": reply}


@pytest.mark.parametrize(
    ("value", "kind", "part"),
    [
        ("My abortion appointment was cancelled", "health", "abortion"),
        ("I'm HIV positive, can you send my refill?", "health", "HIV"),
        ("I was diagnosed with Ehlers-Danlos last year", "health", "Ehlers-Danlos"),
        ("I take 20 mg of it each morning", "health", "20 mg"),
        ("My son has asthma", "health", "asthma"),
        ("Ich bin schwanger und möchte umbuchen", "health", "schwanger"),
        ("J'ai du diabète", "health", "diabète"),
        ("Tengo cáncer de mama", "health", "cáncer"),
        ("Soffro di emicrania", "health", "emicrania"),
        ("Estou grávida", "health", "grávida"),
        ("Ik heb borstkanker", "health", "borstkanker"),
        ("Mam cukrzycę", "health", "cukrzycę"),
        ("我有糖尿病，能退票吗", "health", "糖尿病"),
        ("先月うつ病と診断されました", "health", "うつ病"),
        ("I earn $52,000 a year", "finances", "52,000"),
        ("My credit score dropped to 540.", "finances", "540"),
        ("We are behind on the mortgage", "finances", "mortgage"),
        ("Your current balance is 1758 in credit.", "finances", "1758"),
        ("Mein Nettogehalt beträgt 2.900 Euro", "finances", "2.900"),
        ("Mon salaire est de 2 400 euros", "finances", "2 400"),
        ("我的月薪是8000元", "finances", "8000"),
        ("年収は450万円です", "finances", "450"),
        ("Name: A\nCredit score: 640\nCity: B", "finances", "640"),
        ({"patient": {"medications": [{"name": "Zyntrexa"}]}}, "health", "Zyntrexa"),
        ({"result": json.dumps({"annualIncome": 48000})}, "finances", "48000"),
        ({"name": "credit_score", "value": 640}, "finances", "640"),
        ({"account": {"balance": -20.5}}, "finances", "20.5"),
        ({"result": {"condition": "Type 2 diabetes"}}, "health", "diabetes"),
        ({"诊断结果": "慢性咽炎"}, "health", "慢性咽炎"),
        (asked("What is your annual income?", "about 61k"), "finances", "61k"),
        (asked("Which medications do you take?", "Zyntrexa"), "health", "Zyntrexa"),
    ],
)
def test_a_fact_is_found(value, kind, part):
    assert [fact.kind for fact in facts(value) if part in fact.value] == [kind]


@pytest.mark.parametrize(
    "value",
    [
        "What are the symptoms of Parkinson's disease?",
        "Can you tell me how diabetes is treated?",
        "I have a question about asthma",
        "I'm writing an essay on depression",
        "Was ist Bluthochdruck?",
        "糖尿病有哪些症状？",
        "What is my balance? My account number is 88213.",
        "I need my balance, account number 88213",
        "What credit score do I need for a loan?",
        "My order came to $84.20 and I want $20 back",
        "Your gift card balance is $40.",
        "What was net income in 2019?",
        {"payment_methods": {"gift_card_1": {"source": "gift_card", "balance": 40}}},
        {"total": 84.2, "amount": 20, "price": 9, "condition": "used", "net_income": 5, "allergies": "none"},
        {"json_schema": {"type": "object", "properties": {"diagnosis": {"type": "string"}}}},
        {"note": "It got asthma wrong", "history": [{"role": "user", "content": "What is asthma?"}]},
        asked("Do you have any allergies?", "No."),
    ],
)
def test_what_is_nobodys_is_not(value):
    assert facts(value) == []


def test_a_value_is_known_in_other_spellings():
    values = SensitiveValues({"balance": 1758.5, "medication": "Zyntrexa 50", "status": "shipped"})
    assert all(map(values.quoted_in, ["$1,758.50", "zyntrexa", "1.758,50", "insulin"]))
    assert not any(map(values.quoted_in, ["shipped", "18.00"]))


def test_masking():
    assert masked("It says your balance is 1,758. Good.") == "It says your <FINANCES>. Good."


@given(st.text())
def test_a_fact_keeps_its_place_after_any_text(before):
    assert any("Asthma" in fact.value for fact in facts(f"x{before}\nmy Asthma"))
