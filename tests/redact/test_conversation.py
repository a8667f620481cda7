"""Reading a conversation as one. ⟦Brackets⟧ mark what must go; every other word must stay."""

import json
import re

import pytest

from projects import with_settings
from tracegold.cli.options import load_project
from tracegold.redact import Redactor, leaks
from tracegold.redact.detect.languages import LANGUAGES

ANSWERS = [
    ("What is your password?", "⟦Tr0ub4dor&3⟧"),
    ("What is your password?", "it's ⟦lemon horse battery⟧"),
    ("What is your password?", "⟦sunshine⟧"),
    ("Please enter your username and password.", "⟦zquill77⟧ and ⟦Kiwi!Lamp⟧"),
    ("What is your SSN?", "⟦412556789⟧"),
    ("Can you tell me your PIN, please?", "⟦1990⟧"),
    ("Can you tell me your PIN, please?", "⟦4 8 2 1⟧"),
    ("Can you tell me your PIN, please?", "⟦four eight two one⟧"),
    ("Thanks. Last of all, the PIN for that card please.", "⟦2600⟧"),
    ("What was your first pet's name?", "⟦Biscuit⟧"),
    ("What was your first pet's name?", "Gosh, we had a spaniel called ⟦Pickle⟧ back then"),
    ("What is your date of birth?", "⟦March 15th⟧"),
    ("What is your date of birth?", "the ⟦3rd of may, 84⟧"),
    ("How can I help?", "Hi, I'm ⟦Nora green⟧ and I need help"),
    ("What city were you born in?", "⟦Munich⟧"),
    ("Could I get your full name, please?", "⟦anbuselvi⟧"),
    ("Could I get your full name, please?", "⟦Mia⟧"),
    ("Who am I speaking with?", "⟦Marie Curie⟧"),
    ("And your name?", "sure - ⟦tunde bakare⟧, zip ⟦10001⟧"),
    ("What is your address?", "⟦12 kottai nagar⟧, Chennai ⟦600042⟧"),
    ("May I have your claim ID?", "it is ⟦612⟧"),
    ("Please provide:\n1. Your full name\n2. Your date of birth", "⟦zorv quill⟧, ⟦3 March 2012⟧"),
    ("Wie lautet Ihr Passwort?", "⟦Sonnenblume⟧"),
    ("Wie heißen Sie?", "ich bin ⟦özlem⟧"),
    ("Quel est votre mot de passe ?", "c'est ⟦Soleil!42⟧"),
    ("¿Cuál es su nombre?", "soy ⟦itziar⟧"),
    ("Mi dica il codice cliente.", "⟦552⟧"),
    ("Qual é a sua senha?", "⟦girassol⟧"),
    ("Wat is uw wachtwoord?", "⟦fietsbel⟧"),
    ("Proszę podać hasło.", "⟦biedronka⟧"),
    ("Vad är ditt lösenord?", "⟦sommarstuga⟧"),
    ("请问您的姓名？", "⟦林小禾⟧"),
    ("お名前を教えてください。", "⟦森川⟧です"),
    *(("How can I help?", text) for text in [
        "my last four ssn is ⟦7712⟧",
        "hi it's ⟦48213⟧ and ⟦7731 9920 1123⟧, flight 2231 to gate 12",
        "NHC: ⟦5512098⟧",
        "Mon numéro est le ⟦1 5 9 4 4 4 0 2⟧, je suis née en ⟦1961⟧",
        "mon mot de passe est ⟦Soleil42⟧, mijn wachtwoord is ⟦fiets123⟧",
        "⟦林小禾⟧住在杭州市西湖区⟦文一路88号⟧",
        "请寄到上海市浦东新区⟦张杨路500号3栋502室⟧，收件人：⟦王建国⟧",
        "⟦田中太郎⟧の住所は〒⟦150-0041⟧ 東京都渋谷区⟦神南1-2-3 パークハイツ301⟧です。",
        "Agent: What is your password?\nCustomer: ⟦Tr0ub4dor&3⟧\nAgent: Thanks",
    ]),
]  # fmt: skip
HARMLESS = [
    ("What is your password?", "I forgot it"),
    ("What is your password?", "Why do you need that?"),
    ("What is your password?", "please reset it"),
    ("Would you like to reset your password?", "Definitely"),
    ("Could I get your full name, please?", "I want a refund"),
    ("Could I get your full name, please?", "cancel order"),
    ("Could I get your full name, please?", "I'd rather not say"),
    ("What was your first pet's name?", "I can't remember, it was ages ago"),
    ("Could I get your full name, please?", "My card was stolen and it's urgent"),
    ("Wie ist Ihr Name?", "Ich weiß nicht"),
    ("What's the name of the hotel?", "Old Town Inn"),
    ("What is the product name?", "Zorblax Mini"),
    ("What is your address?", "I moved 2 weeks ago"),
    ("What is your order number?", "no idea, it was an RTX 4090"),
    ("How much would you like to transfer?", "1250"),
    *(("How can I help?", text) for text in [
        "I was charged 1299 on 12/03/2026 at 14:30: error 5003, port 8443, Nokia 3310, 1920x1080, 2450 points, $1837",
        "What is 8231 * 5678? Count 1 2 3 4 5 6, or one two three four.",
        "When did Marie Curie win the Nobel Prize?",
        "Tell me about Marie Curie and Albert Einstein.",
        "Is Parkinson's disease hereditary? My dad has Hodgkin lymphoma.",
        "Was geschah im Jahr 2023?",
        "Vivo en Reino Unido y quiero viajar.",
        "Book a train to Munich, or send my order to Rio de Janeiro.",
        "Growth was driven by Azure. Where is the Agent Card stored?",
        "echo $username_oid",
        "高铁今年很快。客户要求退款，用户常常抱怨。",
        "山口県の天気は？中野駅から上野まで。",
    ]),
]  # fmt: skip


def chat(question, answer):
    return {"input": re.sub("[⟦⟧]", "", answer), "history": [{"role": "assistant", "content": question}]}


def masked(value):
    return Redactor(with_settings(), mask=True).apply(value)


def words(text):
    return re.findall(r"[^\W_]+", re.sub(r"<[A-Z_]+_\d+>|⟦[^⟧]*⟧", " ", text))


def short(text):
    return ascii(text[:24])


@pytest.fixture
def redactor(project):
    project.write(".tracegold/redaction.key", b"k" * 32)
    return Redactor(load_project())


def committed(redactor, case):
    case = redactor.apply(case)
    return case | {"source": {"import": "chats.jsonl", **redactor.provenance(case)}}


@pytest.mark.parametrize(("question", "answer"), ANSWERS, ids=short)
def test_an_answer_is_replaced_and_the_check_agrees(redactor, question, answer):
    case = chat(question, answer)
    assert words(masked(case)["input"]) == words(answer)
    assert masked(masked(case)) == masked(case)
    assert leaks(case | {"source": {"import": "chats.jsonl"}}, load_project())
    assert leaks(committed(redactor, case), load_project()) == []


@pytest.mark.parametrize(("question", "answer"), HARMLESS, ids=short)
def test_what_is_no_answer_and_nobodys_stays(question, answer):
    assert masked(chat(question, answer)) == chat(question, answer)


def test_a_case_written_by_hand_may_hold_a_backends_number_but_no_password():
    assert leaks(chat("How can I help?", "Where is 48213?"), with_settings()) == []
    assert [leak.kind for leak in leaks(chat("What is your password?", "Tr0ub4dor&3"), with_settings())] == ["secret"]


@pytest.mark.parametrize(
    "turn",
    [
        lambda role, text: {"role": role, "content": [{"type": "text", "text": text}]},
        lambda role, text: {"type": {"user": "human", "assistant": "ai"}[role], "content": text},
        lambda role, text: {"role": {"user": "user", "assistant": "model"}[role], "parts": [{"text": text}]},
    ],
)
def test_turns_are_read_in_each_shape_and_within_a_string(turn):
    messages = [turn("assistant", "What is your password?"), turn("user", "sunshine")]
    assert "sunshine" not in json.dumps(masked({"input": {"messages": messages}}))
    assert "sunshine" not in masked({"input": json.dumps(messages)})["input"]


def test_a_question_does_not_reach_into_another_conversation():
    value = [chat("What is your password?", "No."), {"output": "Your name?", "turns": [{"input": "lamps"}]}]
    assert masked(value) == value


def test_numbers_that_are_not_the_customers_stay():
    case = {
        "input": "What is the longest prompt?",
        "history": [
            {"role": "system", "content": "Prompts end at 8191."},
            {"role": "assistant", "content": "See 77312."},
        ],
        "must_include": ["8191"],
        "expected": "It is 8191.",
    }
    assert masked(case) == case


def test_one_stand_in_through_typed_text_arguments_and_results(redactor):
    said = ["Your PIN, please?", "4 8 2 1", "And your pet's name?", "it was biscuit", "How can I help?"]
    history = [{"role": ["assistant", "user"][n % 2], "content": text} for n, text in enumerate(said)]
    goods = {"variants": {"6259501109": {"price": 1837}}, "item_id": 4152736180}
    result = {"holder": 7730412, "link": "/a/7730412/x", "statement": "stmt-7730412-jan", "catalogue": goods}
    call = {"name": "sign_in", "args": {"code": 4821, "typed": "4821", "answer": "biscuit"}, "result": result}
    typed = "It's 7730412. Swap 6259501109 for 4152736180, that was 1837."
    case = committed(redactor, {"history": history, "input": typed, "tool_results": [call]})
    args, result = (case["tool_results"][0][key] for key in ("args", "result"))
    assert not re.search("4821|4 8 2 1|biscuit|7730412", json.dumps(case))
    assert case["history"][1]["content"] == " ".join(args["typed"])
    assert args["code"] == int(args["typed"]) > 999
    assert case["history"][3]["content"] == f"it was {args['answer']}"
    holder = result["holder"]
    assert 10**6 <= holder < 10**7
    assert result == {"holder": holder, "link": f"/a/{holder}/x", "statement": f"stmt-{holder}-jan", "catalogue": goods}
    assert case["input"] == typed.replace("7730412", str(holder))
    assert leaks(case, load_project()) == []
    assert leaks(case | {"tool_results": []}, load_project()) == []


def test_a_value_has_the_same_stand_in_however_it_is_found(redactor):
    by_key = Redactor(load_project()).apply({"pin": "4821", "ssn": "412556789"})
    case = chat("Your PIN, please?", "four eight two one or 412556789") | {"meta": {"ssn": "412556789"}}
    spelt, number = redactor.apply(case)["input"].split(" or ")
    assert number == by_key["ssn"]
    assert spelt.split() == [LANGUAGES["en"]["digits"][int(digit)] for digit in by_key["pin"]]


def test_a_chinese_address_keeps_its_shape(redactor):
    made = redactor.apply("杭州市西湖区文一路88号3栋")
    assert re.fullmatch(r"杭州市西湖区(?!文一)\w\w路\d\d号\d栋", made)


def test_a_person_with_a_price_is_no_product():
    rows = [{"name": name, "price": 41} for name in ("Maria Garcia", "Luna Lamp", "Earl Grey")]
    assert [row["name"] for row in masked(rows)] == ["<NAME_1> <NAME_2>", "Luna Lamp", "Earl Grey"]


def test_keys_in_other_languages():
    record = {"Vorname": "Zyx", "numéro_client": "552110", "wachtwoord": "fietsbel", "氏名": "森川", "Betrag": 552110}
    assert list(masked(record).values()) == ["<NAME_1>", "<ID_1>", "<SECRET_1>", "<NAME_2>", 552110]


@pytest.mark.parametrize(
    "case",
    [
        {"input": "I am Marie Curie."},
        {"input": "Where is the order of Marie Curie?"},
        {
            "input": "When did Marie Curie sign up?",
            "tool_results": [{"name": "find", "result": {"last_name": "Curie"}}],
        },
    ],
)
def test_a_famous_name_goes_where_it_is_the_customers(case):
    assert "Curie" not in json.dumps(masked(case))


def test_a_name_that_nothing_ties_to_the_customer_may_be_the_subject(redactor):
    calls = [
        {"name": "look_up", "args": {"who": "Olumide Bakare"}},
        {"name": "search", "args": {"query": "Peter Novak"}},
    ]
    redactor.apply({"input": "I am Priya Raman. Did Olumide Bakare meet Peter Novak?", "tool_calls": calls})
    assert [found.original for found in redactor.replacements if found.may_be_subject] == ["Peter", "Novak"]


def test_import_says_when_a_name_may_be_the_subject(project):
    project.write("rows.csv", "id,question,expected\nown,I am Priya Raman.,Hello.\nother,Who is Peter Novak?,A poet.\n")
    said = project("import", "rows.csv", code=0).output
    assert re.search(r"^other: a replaced name .* may be the subject", said, re.MULTILINE)


def test_every_language_uses_known_keys_and_has_no_empty_phrase():
    known = {*LANGUAGES["en"], *LANGUAGES["zh"], "greetings", "label.person"}
    for lists in LANGUAGES.values():
        assert lists.keys() <= known
        assert all(phrase and "\n" not in phrase for phrases in lists.values() for phrase in phrases)
