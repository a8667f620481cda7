"""Finds the ids of orders, accounts, bookings and devices, and usernames."""

import re

from tracegold.redact.detect.field_names import RECORDS
from tracegold.redact.detect.lexicon import everyday, word_class
from tracegold.redact.detect.rules import END, LINK, START, Rule, digits, unusual

# One word with a digit in it.
CODE = r"(?=[\w-]{0,60}\d)[^\W_](?:[\w-]{0,78}[^\W_])?"
# A code, or a long number typed in groups.
NUMBERED = rf"\d{{2,4}}(?: \d{{3,6}}\b){{2,5}}(?: \d\b(?! \w))?|{CODE}(?: \d{{4}}\b){{0,4}}"
HANDLE = r"@?(?P<v>\w[\w.-]{1,62}\w)(?![\w@])"
BOOKING = "reservation|booking|confirmation|pnr|locator"
ID_PREFIXES = "cus|acct|pi|pm|ch|sub|usr|user|cust|ord|order|acc|txn|card|credit_card|gift_card|paypal|certificate"
NOT_ORDERS = "ISO|IEC|RFC|CVE|CWE|SKU|PEP|IEEE|SHA|RSA|RTX|GTX|EN|DIN|HTTP|ERR|ORA|UTF|CP|FY|MODEL"
SYSTEM_USERS = ("ubuntu", "appuser", "jovyan", "ec2-user", "vscode")
MEASURE_OR_YEAR = re.compile(r"(?i)\d+-?(?:st|nd|rd|th|[kmg]b|am|pm|x|ms|days?|hours?|digits?|months?|years?)|20[12]\d")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|T)")
FLIGHT_SIZE_OR_TIME = re.compile(r"\d+[A-Z]{0,2}|[A-Z]{1,3}\d+|SHA\d+")
COLOUR = re.compile(r"0+|(?i:[a-f]\d{5}|[a-f]{2}\d{4})")
HANDLE_GAP = re.compile(r"[_.\d]")


def is_id(text: str) -> bool:
    """Whether a code is long enough to single somebody out, and is no measure, date or slug such as demo-user-1."""
    if MEASURE_OR_YEAR.fullmatch(text):
        return False
    if re.search(r"\d{3}", text):
        return not ISO_DATE.match(text)
    parts = [part for part in re.split(r"[\W_]", text) if len(part) > 2]
    return len(text) > 4 and not all(everyday(part) for part in parts)


def _starts_with_a_name(handle: str) -> bool:
    """Whether the first two words of a handle are a person's name, by their classes in lexicon.py."""
    words = HANDLE_GAP.split(handle)[:2]
    kinds = "".join(map(word_class, words))
    return bool(re.match("[GgF][^ws]|U[GgFf]", kinds))


# order 41822, customer id: C-7731
ID_AFTER_CUE = Rule(
    "id",
    rf"(?i)(?<![a-z])(?P<field>{RECORDS})s?(?:(?<!return) (?!USD|EUR|GBP)(?=(?-i:[A-Z]){{1,3}}-?\d{{3}})"
    r"|(?:,? |[(.]|(?=nummer))(?:with |the )?"
    rf"(?:id|identifier|number|num|no|nr|ref|reference|code|nummer)s?\b\.?{LINK}(?:\d\. \**)?"
    r"|(?<!line)(?<!return)(?<!refund)(?<!payment)(?<!bill)(?<!purchase)(?<!card)(?:ung)?(?: is| was)?"
    r"[ #*\"'`(/]{1,4}+(?:(?<=#)|(?<=order )|(?!\d{3}\b)))"
    rf"(?P<v>{NUMBERED}){END}",
    needs=re.sub("_[a-z]+", "", RECORDS),
    accept=is_id,
)
# my order, I think it was 41822. No word between may speak of a product, an amount or an error.
NUMBER_NEAR_CUE = Rule(
    "id",
    r"(?i)\b(?P<field>order|account|booking|invoice|tracking|ticket)s?\b"
    r"(?:(?!item|product|sku|zip|total|amount|price|worth|balance|error|code|flight|status|date|placed)[^\d$€£.\n{}]){1,32}?"
    rf"{START}(?P<v>[A-Z]{{0,3}}\d{{5,20}}+)(?<!000){END}",
    needs="00000",
)
# booking reference QXZRTB
LOCATOR_AFTER_CUE = Rule(
    "id",
    rf"(?i:\b(?P<field>{BOOKING})s?(?: (?:id|number|code|reference|ref)s?)?{LINK})(?P<v>[A-Z]{{6}})\b",
    needs=BOOKING,
    accept=unusual,
)
# sort code 20-45-77
SORT_CODE = Rule("id", rf"(?i)\bsort code{LINK}(?P<v>\d\d[ -]?\d\d[ -]?\d\d)\b", needs="sort code", field="sort_code")
# IMEI 490154203237518, ref 88213
SERIAL_AFTER_CUE = Rule(
    "id",
    rf"(?i)\b(?P<field>imei|imsi|iccid|mrn|ref)\b\.?(?: number| on \w{{1,5}} \w{{1,9}})?"
    rf"{LINK}(?P<v>{NUMBERED}){END}",
    needs="imei|imsi|iccid|mrn|ref",
    accept=lambda value: is_id(value) and len(digits(value)) > 3,
)
# 4WQ15B, in a text that speaks of a booking
BARE_LOCATOR = Rule(
    "id",
    r"(?<![\w#-])(?=[A-Z]{0,5}\d)[A-Z\d]{6}(?![\w-])",
    needs=BOOKING,
    accept=lambda value: not FLIGHT_SIZE_OR_TIME.fullmatch(value),
)
# #41822
HASH_NUMBER = Rule(
    "id", r"(?<![\w&])#(?P<v>[A-Za-z]{0,4}-?\d{4,20}+)\b", needs="#", accept=lambda value: not COLOUR.fullmatch(value)
)
# ORD-41822, but not a standard, a product or a model such as RFC-9110
DASHED_ID = Rule(
    "id",
    r"(?<![\w-])(?i:(?<!model )(?<!sku )(?<!item )(?<!product )(?<!flight )(?<!error )(?<!part ))"
    rf"(?!(?:{NOT_ORDERS})-|(?!ORD|INV)[A-Z]{{2,5}}-\d\d00\b)"
    r"[A-Z]{1,5}-\d{4,20}+(?:-\d{1,10}+){0,3}(?![\w-])",
    needs="-0000",
    accept=lambda value: not re.search(r"\d{4}-\d\d-\d\d$", value),
)
# cus_9s6XKzkNRiz8i3, and the formats of UPS tracking numbers, Amazon orders and international post
SERVICE_ID = Rule(
    "id",
    rf"\b(?:(?:{ID_PREFIXES})"
    r"[_-](?=[A-Za-z]{0,20}\d)[A-Za-z\d]{4,40}+(?!-)|1Z[A-Z\d]{16}|\d{3}-\d{7}-\d{7}|[A-Z]{2}\d{9}[A-Z]{2})\b",
    needs=f"{ID_PREFIXES}|0z|0000000",
    accept=is_id,
)
# 00:1a:2b:3c:4d:5e
MAC_ADDRESS = Rule(
    "id", r"(?i)(?<![\w:-])[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}(?![\w:-])", needs="0:|0-", field="mac"
)
# A vehicle's number: 1HGCM82633A004352
VIN = Rule("id", r"\b(?=\d{0,16}[A-Z])[A-HJ-NPR-Z\d]{12}\d{5}\b", needs="00000", field="vin")
# my username is jsmith
USERNAME_AFTER_CUE = Rule(
    "username",
    rf"(?i)\b(?:user ?(?:name|id)|(?:login|handle) is|logged in as|for user)(?!_){LINK}{HANDLE}",
    needs="user|log|handle",
    accept=lambda value: unusual(value) and word_class(value) != "P" and "_id" not in value,
)
# mia_li_3668
NAME_WITH_DIGITS = Rule(
    "username", r"(?<![\w.])[A-Za-z]{2,20}+[_.][A-Za-z]{2,20}+_?\d{2,8}+\b(?!@)", needs="00", accept=_starts_with_a_name
)
# /home/jsmith, linkedin.com/in/jsmith
USERNAME_IN_PATH = Rule(
    "username",
    r"(?:(?<![\w/])/home/|[/\\]Users[/\\]{1,4}|linkedin\.com/in/|(?:facebook|instagram|twitter|/x)\.com/)"
    r"(?P<v>\w[\w.-]{1,62}+)",
    needs="home/|users|.com/",
    accept=lambda value: unusual(value) and value not in SYSTEM_USERS,
)
# 203.0.113.7 - jsmith [04/Jan/2027
USERNAME_IN_ACCESS_LOG = Rule("username", r" - (?P<v>\w[\w.-]{1,62}+) \[\d\d/", needs=" [00/", accept=unusual)
# @priya, but not @property
MENTION = Rule(
    "username",
    r"(?<![^\s(])@(?P<v>[A-Za-z][\w.]{2,30}\w)(?![\w(/@])",
    needs="@",
    accept=lambda value: word_class(HANDLE_GAP.split(value)[0]) in "GgF",
)
RULES = [
    ID_AFTER_CUE,
    NUMBER_NEAR_CUE,
    LOCATOR_AFTER_CUE,
    SORT_CODE,
    SERIAL_AFTER_CUE,
    BARE_LOCATOR,
    HASH_NUMBER,
    DASHED_ID,
    SERVICE_ID,
    MAC_ADDRESS,
    VIN,
    USERNAME_AFTER_CUE,
    NAME_WITH_DIGITS,
    USERNAME_IN_PATH,
    USERNAME_IN_ACCESS_LOG,
    MENTION,
]

# The next item of a list, after a comma, an "and" or a bullet.
NEXT_ID = re.compile(
    rf"""[*"'`]{{0,2}}(?:,? (?:and|or|&) |, ?|\s{{1,4}}(?:\d\d?\.|[-*]) )[#*"'`]{{0,3}}(?P<v>[\w-]{{4,40}}+){END}"""
)
