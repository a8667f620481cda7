"""Finds bank and card numbers, the numbers of identity documents, and dates of birth."""

import re

from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from tracegold.redact.detect.dates import DATE
from tracegold.redact.detect.identifiers import is_id
from tracegold.redact.detect.rules import END, LINK, START, Rule, W, digits

PRINTED_CARD = re.compile(r"[2-6]\d{3}(?:[ -]\d{4}){3}")  # In groups of four, even a mistyped one is a card.
LETTER_AND_DIGIT = re.compile(r"[A-Z].*\d|\d.*[A-Z]")


def _is_card(text: str) -> bool:
    """Whether a number is written like a card's, or has a card's first digit and checksum."""
    if PRINTED_CARD.fullmatch(text):
        return True
    number = digits(text)
    is_timestamp = number[0] == "1" and len(number) != 15
    return number[0] in "123456" and not is_timestamp and bool(luhn.is_valid(number))


def _is_iban(text: str) -> bool:
    """Whether a code has an IBAN's checksum, or looks so much like one that it may be mistyped."""
    number = re.sub("[ -]", "", text).upper()
    if len(number) <= 14:
        return False
    looks_like_one = text[0].isupper() and len(digits(text)) > 13 and len(number) < 30
    return looks_like_one or bool(mod_97_10.is_valid(number[4:] + number[:4]))


# DE89 3704 0044 0532 0130 00
IBAN = Rule(
    "iban",
    r"\b(?:[A-Z]{2}\d\d(?:[ -]?[A-Z\d]{4}){2,7}(?:[ -]?\d{1,3}|[A-Z\d]{1,3})?"
    r"|[a-z]{2}\d\d(?: ?[a-z\d]{4})(?: ?\d{4}){1,6}(?: ?\d{1,3})?)\b",
    needs="000",
    accept=_is_iban,
)
# 4242 4242 4242 4242
CARD = Rule(
    "card",
    rf"{START}(?:\d{{13,19}}+|\d{{4}}([ .-])(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}}))(?!{W}|\.\d)",
    needs="0000",
    accept=_is_card,
)
# my card is 4242-4242-4242-4241, whatever its checksum
CARD_AFTER_CUE = Rule(
    "card",
    r"(?i)\b(?:card|cc|visa|mastercard|amex)\b[^\d$\n]{0,30}+(?P<v>\d(?:[ -]?\d){11,18})(?!\d)",
    needs="card|cc|visa|amex",
    accept=lambda value: not re.match(r"\d{4}-\d\d-\d\d", value),
)
# ending in 4242, ****4242
LAST_FOUR = Rule(
    "last_four",
    r"(?i)(?:\b(?:end(?:s|ing|ed)(?: in| with)?|last (?:4|four)(?: digits)?(?: of [a-z ]{1,30})?)"
    rf"{LINK}|[*x•]{{4}}[ -]?)(?P<v>(?!20[123]\d)\d{{4}}){END}",
    needs="end|last|***|xxx|•",
)
# The formats of the US, the UK, Brazil, Spain, Italy, India, Sweden and China.
NATIONAL_ID = Rule(
    "national_id",
    rf"{START}(?:\d{{3}}([- ])\d\d\1\d{{4}}|[A-Z]{{2}} ?\d\d ?\d\d ?\d\d ?[A-D]|\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d"
    r"|(?:\d|[XYZ])\d{7}-?[A-HJ-NP-TV-Z]|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]|[A-Z]{5}\d{4}[A-Z]"
    rf"|\d\d[01]\d[0-3]\d-\d{{4}}|\d{{6}}(?:19|20)\d\d[01]\d[0-3]\d{{4}}[\dX]){END}",
    needs="00",
)
# passport number X1234567
NATIONAL_ID_AFTER_CUE = Rule(
    "national_id",
    r"(?i)\b(?:ssn|sin|social(?: security| insurance)?|passport|licen[sc]e(?: plate)?|national (?:id|insurance)"
    rf"|tax (?:id|file)|medica(?:re|id)|steuer-?id|id card|nhs|dni|cpf|bsn|pesel|aadhaar)"
    rf"(?: (?:number|no\.?|id))?{LINK}"
    r"(?P<v>(?-i:[A-Z]{1,3} )?(?=[\w-]{0,20}\d)\w[\w-]{1,24}+(?:[ .]\d{2,6}\b){0,4})",
    needs="ssn|sin |social|passport|licen|national|tax|medica|steuer|id card|nhs|dni|cpf|bsn|pesel|aadhaar",
    accept=lambda value: len(value) > 5 and is_id(value),
)
# my plate is AB12 CDE
NUMBER_PLATE = Rule(
    "national_id",
    rf"(?i:\b(?:plate|registration)(?: number)?{LINK})(?P<v>[A-Z\d]{{1,4}}(?:[ -]?[A-Z\d]{{2,4}}){{1,2}})\b",
    needs="plate|registration",
    accept=lambda value: len(value) > 5 and LETTER_AND_DIGIT.search(value),
)
# born on 3 May 1984
BIRTH_DATE = Rule(
    "birth_date",
    r"(?i)\b(?:birth ?(?:day|date)?s?|born|dob|d\.o\.b|bday|geb|geboren|geburts(?:datum|tag)"
    r"|nacimiento|nací|nacid[oa]|nascita|nascimento|naissance|née? le)\b"
    rf"[^\d\n]{{0,40}}?(?P<v>{DATE.pattern})",
    needs="birth|born|dob|d.o.b|bday|geb|naci|nací|nasci|naiss|né",
)
RULES = [IBAN, CARD, CARD_AFTER_CUE, LAST_FOUR, NATIONAL_ID, NATIONAL_ID_AFTER_CUE, NUMBER_PLATE, BIRTH_DATE]
