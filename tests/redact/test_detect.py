"""What the redactor finds, and what it leaves. ⟦Brackets⟧ mark what must go; every other word must stay."""

import json
import re

import pytest

from projects import with_settings
from tracegold.redact import Redactor

KEY = "Zq7Lm2Xv9Rt4Kp8Wn3Bc6Hd1"  # Joined to its prefixes at run time, so that no secret scanner stops this file.
PROSE = [
    "hi its ⟦priya raman⟧, my order ⟦A-1002⟧ never came. call me on ⟦07911 123456⟧ or ⟦priya.r@gmail.com⟧ thx",
    "Order ⟦50317⟧ never came. Refund $49.99. Also #⟦W1234567⟧, and orders ⟦41822⟧ and ⟦41823⟧.",
    "Ich heiße ⟦Jürgen Müller-Lüdenscheidt⟧, ⟦Hauptstraße 12⟧, ⟦10115⟧ Berlin. Meine Bestellung ist weg.",
    "Je m'appelle ⟦Amélie Lefèvre⟧, ⟦12 rue de la Paix⟧, ⟦75002⟧ Paris. Née le ⟦3 mars 1985⟧. ⟦06 12 34 56 78⟧",
    "⟦Oluwaseun Adeyemi⟧ met ⟦Siobhán O'Brien⟧, ⟦Jisoo Park⟧, ⟦Nguyễn Văn Hùng⟧ and ⟦Иван Петров⟧.",
    "Grüße ⟦Jürgen Weiß⟧, geb. ⟦03.04.1971⟧. Date de naissance : ⟦04/05/1990⟧; data di nascita ⟦1988-07-09⟧",
    "我叫⟦王小明⟧，电话⟦13812345678⟧",
    "My name is ⟦Will Price⟧. Will you check the price? Thanks, ⟦Will⟧",
    "I am ⟦Mia Chen⟧, flying from San Francisco to MIA on May 20, 2024.",
    "yo this is ⟦dave⟧. can u tell ⟦kwame mensah⟧ that my wife ⟦jen⟧ moved?",
    "Opened by ⟦DESHAWN OKAFOR⟧; assignee: ⟦m.kowalczyk⟧; ⟦Smith, John⟧ (DOB ⟦3/7/85⟧)",
    "INFO user=⟦jsmith⟧ ip=⟦84.12.33.7⟧ GET /users/⟦88213⟧?email=⟦john.smith%40corp.io⟧&to=⟦John+Smith⟧ 200 53ms",
    'File "/home/⟦dkowalski⟧/app/main.py", line 1234, in get_user\n  connect("postgres://admin:⟦s3cr3t⟧@db.lan:5432/x")',
    "at com.shop.UserService.getName(UserService.java:1042) C:\\Users\\⟦nancy⟧\\notes.txt",
    "Card ⟦4111 1111 1111 1111⟧ ending in ⟦1111⟧, cvv ⟦123⟧, SSN ⟦219-09-9999⟧, IBAN ⟦DE89 3704 0044 0532 0130 00⟧",
    "I live at ⟦221B Baker Street⟧, London ⟦NW1 6XE⟧, not at ⟦42 elm street apt 3⟧ or ⟦PO Box 118⟧.",
    "ipv6 ⟦2a02:8108:1140:945::1f3c⟧, ⟦+44 20 7946 0958⟧, ⟦(415) 867-5309⟧, ⟦jo dot king at gmail dot com⟧",
    "my password is ⟦sunshine⟧. The password you set was ⟦Blue!Sky77⟧ and the pin is ⟦4821⟧",
    "export DB_PASSWORD='⟦p@ss w0rd⟧'; curl -u bob:⟦letmein1⟧ -H 'Authorization: Bearer ⟦abc123def456⟧'",
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n⟦{KEY}\n{KEY[::-1]}⟧\n-----END RSA PRIVATE KEY-----",
    *(f"use ⟦{prefix}{KEY}⟧ here" for prefix in ["sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza", "hf_", ""]),
    f"jwt ⟦eyJ{KEY}.eyJ{KEY}.{KEY}⟧ and ⟦AKIA{KEY[:16].upper()}⟧",
    "<customer><name>⟦Zyx Qorbel⟧</name><phone>⟦2125557788⟧</phone></customer> {'first_name': '⟦Hope⟧'}",
    "| Name | DOB | Seat |\n|---|---|---|\n| ⟦Zyx Qorbel⟧ | ⟦1984-03-12⟧ | 14C |",
    '{"customer": {"name": "⟦Zyx Qorbel⟧", "phone": ⟦4158675309⟧, "note": "cut off',
    "Mail\\n⟦ana\\u0040shop.pt⟧ or ⟦ana&#64;shop.pt⟧ or ⟦ana\u200b＠shop.pt⟧",
    "\x1b[1m⟦Maria⟧\x1b[0m wrote",
    "Ask ⟦Priya⟧¹ at ⟦p@corp.io⟧² or ⟦инфо@почта.рф⟧",
    "⟦Maria Garcia⟧ uploaded ⟦maria_garcia⟧_cv.pdf as ⟦MariaGarcia⟧, ⟦mariagarcia⟧ and ⟦GARCIA/MARIA⟧",
    "My user id is ⟦omar_rossi_1241⟧. The booking is ⟦H8Q05L⟧.",
    "Tell ⟦Olumide⟧ and ⟦Hyun-woo Baek⟧ that it's for my son ⟦mateo⟧. Sorry about that, ⟦Mark⟧.",
    "im ⟦nguyen thi huong⟧, not ⟦siobhan o'rourke⟧, at 5 o'clock",
    "⟦Zorvath⟧ left before his shift. We hired ⟦Quillby⟧, ⟦Graves⟧ and ⟦Priya⟧. Contact Sales in Austin.",
    "⟦Calle de Alcalá 145⟧, ⟦3º B⟧, ⟦28009⟧ Madrid; ⟦Prinsengracht 263⟧, ⟦1016 GV⟧; ⟦Storgatan 14⟧, ⟦114 55⟧ Stockholm",
    "member number ⟦558 201 947⟧, plate ⟦KX19 TRV⟧, VIN ⟦1HGCM82633A004352⟧, IMEI is ⟦356938035643800⟧",
    "Leave it inside. Door code ⟦5071⟧, and the lockbox code is ⟦2288⟧",
    "redis-cli -a ⟦9fKq2LmZx81⟧; the verification code you sent was ⟦559102⟧; Customer(id=⟦99120⟧)",
    '⟦203.44.18.9⟧ - ⟦mgarza⟧ [02/Jan/2027:10:01:22 +0000] "GET /cart HTTP/1.1" 200 5120',
    "Is Sri Lanka bigger than Costa Rica or Hong Kong? Ask ⟦Maria Santa Cruz⟧ about the Sistine Chapel.",
    "Refund 500 or refund USD500 (refund ⟦R-501⟧) on line ⟦L7002⟧, bill ⟦B3301⟧",
    "Dear ⟦Bo Chin⟧, ⟦Vorlath⟧ yelled at ⟦Todd⟧ and Coach ⟦Lindqvist⟧ on ⟦Maple Street⟧, not on Wall Street.",
    "login is ⟦jmoreno⟧ / ⟦Sunfl0wer#22⟧, the new password will be ⟦Kiwi-Lamp-4471⟧. SMTP_PASS=⟦vqzt hxlm wpra kdye⟧",
    "Kundennummer lautet ⟦7730412⟧, ref ⟦7731-AX-20⟧, tax file number ⟦876 543 210⟧, birth_year: ⟦1974⟧",
    "The Sony WH-1000XM5, iPhone 15 Pro Max, Dyson V11, Aurora Desk Lamp and 1 TB Hard Drive cost 1,234.56 USD.",
    "Langfuse Cloud wants Authorization: 'Bearer ${AGENT_TOKEN}'. Mi paquete llegó roto y quiero una devolución.",
    "Flight HAT069 leaves Dallas at 10:30 on 2027-01-02. Order 3 items. SKU-12345, ISO-8601, version 1.2.3.4, HTTP 500",
    "I forgot my password and need a password reset. My password is wrong. Don't worry. Best Regards, Support Team",
]


def words(text):
    return re.findall(r"[^\W_]+", re.sub(r"<[A-Z_]+_\d+>", " ", text))


def masked(value):
    return Redactor(with_settings(), mask=True).apply(value)


@pytest.mark.parametrize("marked", PROSE, ids=lambda marked: ascii(marked[:30]))
def test_prose(marked):
    assert words(masked(re.sub("[⟦⟧]", "", marked))) == words(re.sub("⟦[^⟧]*⟧", " ", marked))


def test_fields_of_a_tool_result():
    record = {
        "customer_id": "C1001",
        "fullName": "Bo Ek",
        "date_of_birth": "1985-06-15",
        "line_ids": ["L7001", "L7002"],
        "shippingAddress": {"line1": "9 Kloof Nek", "city": "Cape Town", "postalCode": "8001"},
        "orders": {"X77120": {"total_due": 150.5, "plan_id": "P1001", "status": "Active"}},
        "seen": {"maria@shop.org": True},
    }
    assert masked(record) == {
        "customer_id": "<ID_1>",
        "fullName": "<NAME_1> <NAME_2>",
        "date_of_birth": "<BIRTH_DATE_1>",
        "line_ids": ["<ID_2>", "<ID_3>"],
        "shippingAddress": {"line1": "<ADDRESS_1>", "city": "Cape Town", "postalCode": "<POSTCODE_1>"},
        "orders": {"<ID_4>": {"total_due": 150.5, "plan_id": "P1001", "status": "Active"}},
        "seen": {"<EMAIL_1>": True},
    }


def test_a_bare_answer_is_read_in_the_light_of_the_question():
    question = {"role": "assistant", "content": "What are your order number and date of birth?"}
    answers = [{"role": "user", "content": text} for text in ("sure, 882134", "12 March 1984")]
    assert masked(answers[1:]) == answers[1:]
    assert [turn["content"] for turn in masked([question, *answers])[1:]] == ["sure, <ID_1>", "<BIRTH_DATE_1>"]


def test_a_product_named_like_a_person_stays_once_a_tool_has_listed_it():
    value = {"items": [{"name": "Herman Miller Chair", "price": 900}], "reply": "I sent it: Herman Miller Chair."}
    assert masked(value) == value


def test_a_known_number_stays_where_it_is_an_amount():
    value = {"zip": "78750", "amount": 78750, "text": "Refund $78750 or 787.50 to 78750"}
    assert masked(value) == {"zip": "<POSTCODE_1>", "amount": 78750, "text": "Refund $78750 or 787.50 to <POSTCODE_1>"}


@pytest.mark.parametrize("offset", [9_990, 9_999, 10_000, 39_995])
def test_a_long_text_is_searched_across_the_edges_of_its_blocks(offset):
    filler = "." * offset
    value = {"order_id": "zq7-kx9-wv4", "text": f"{filler}ZQ7 KX9 WV4{filler} Priya Raman {filler}"}
    assert masked(value)["text"] == f"{filler}<ID_1>{filler} <NAME_1> <NAME_2> {filler}"


def test_a_number_with_an_exponent_stays_a_number():
    assert masked({"user_id": "1.25e+16", "size": 1.25e16})["size"] == 1.25e16


def test_json_in_strings_keeps_its_layout_and_its_types():
    inner = '{ "name":"Jos\\u00e9 Qorbel", "zip" : 78750, "price": 1.50, "zip": 10001 }'
    result = json.loads(masked(json.dumps({"body": inner})))["body"]
    assert result == '{ "name":"<NAME_1> <NAME_2>", "zip" : 90001, "price": 1.50, "zip": 90002 }'
