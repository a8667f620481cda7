"""Finds email addresses, phone numbers, postcodes, IP addresses and coordinates."""

import ipaddress
import re

from tracegold.redact.detect.dates import DATE
from tracegold.redact.detect.rules import END, LINK, START, Rule, W, digits
from tracegold.redact.spelling import LETTER

# Digits in any usual grouping, with or without a country code and an extension.
PHONE = r"(?:\+ ?)?\(?\d(?>(?:\d|[ .-]?\(\d{1,4}\)|\)|[ ./-](?=\d)){5,20})(?<=\d)(?: ?(?:x|ext\.? ?)\d{1,6})?"
# British, Canadian, Dutch, Swedish, or plain digits such as 98187-1234.
POSTCODE = (
    r"(?:[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?(?-i:[A-Z]{2})\b|\d{3} \d\d\b"
    r"|\d{2,6}(?:-\d{3,4})?)"
)
STARTS_WITH_DATE = re.compile(r"(?:19|20)\d\d[-/.]\d\d[-/.]|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d\b")
DECIMAL_OR_YEARS = re.compile(r"\d+\.\d+|(?:19|20)\d\d-(?:19|20)\d\d")
NOT_A_MAILBOX = re.compile(r"^git@|\.(?:png|jpg|svg|js|service)$")  # git@github.com, logo@2x.png
BELOW_ONE = re.compile(r"(?<!\d)0\.")  # Such numbers are scores far more often than coordinates.


def _is_ip(text: str) -> bool:
    """Whether a text is an IP address that could be somebody's: not loopback, a netmask or a short version number."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or text.startswith("255."):
        return False
    return len(digits(text)) > 3


def _is_phone(text: str) -> bool:
    """Whether a number has the length of a phone number, and is no date, decimal or range of years."""
    if DATE.fullmatch(text) or STARTS_WITH_DATE.match(text) or DECIMAL_OR_YEARS.fullmatch(text):
        return False
    return 6 < len(digits(text)) < 20


def _is_valid_us_phone(text: str) -> bool:
    import phonenumbers

    return phonenumbers.is_valid_number(phonenumbers.parse(text, "US"))


# ana.li+shop@example.com
EMAIL = Rule(
    "email",
    rf"(?<!{W})(?<![.+-]{W}){W}(?>(?:{W}|[.+'-]{{1,2}}(?={W})){{0,63}})"
    rf"@(?:(?>(?:{W}|-){{1,63}})\.){{1,6}}(?>{LETTER}{{2,24}})",
    needs="@",
    accept=lambda value: not NOT_A_MAILBOX.search(value),
)
# ana dot li [at] example dot com
SPELLED_EMAIL = Rule(
    "email",
    r"(?i)(?<![\w.])[\w.]{1,64}+(?: dot \w{1,30}+){0,3}"
    r"(?: ?[\[(]at[\])] ?| @ | at (?=[\w-]{1,40}+ dot |(?:gmail|yahoo|hotmail|outlook|icloud)\.))"
    r"[\w-]{1,40}+(?:(?: ?[\[(]dot[\])] ?| dot |\.)[a-z]{2,20}+){1,3}",
    needs="[at]|(at)| dot | @ |mail.|yahoo.|outlook.|icloud.",
)
# +44 20 7946 0958, (415) 555-0132, 020 7946 0958
FORMATTED_PHONE = Rule(
    "phone",
    rf"{START}(?:(?:\+|00(?=[1-9]\d?\d?[ -]))(?=[1-9 (]){PHONE}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?:x\d{1,6})?|\(\d{2,5}\)[ -]?\d{3,5}[ -]?\d{3,4}"
    rf"|0[1-9]\d{{0,3}}(?>(?:[ ./-]\d{{2,8}}){{1,4}})(?<=[\d ./-]{{10}})|0[1-9]\d{{8,9}}){END}",
    needs="00",
    accept=lambda value: _is_phone(value) and len(digits(value)) > 7,
)
# call me on 5550132
PHONE_AFTER_CUE = Rule(
    "phone",
    r"(?i)(?:\b(?:(?:tele)?phone|call(?:ed|ing|s)?|mobile|cell|landline|tel|t[eé]l[eé](?:fon[oe]?|phone)"
    r"|fax|text|sms|ring|reach(?:ed|able)?|contact|whatsapp|dial|answer(?:ing)?|messages?|телефон|handy|celular|móvil"
    r"|(?:my|his|her|their|your|new|this|mi|meine) (?:number|número|nummer))\b|电话|電話|手机|전화)"
    rf"(?>(?:(?!order|id\b|account|item|product)[^\d$€£#(+]){{0,30}}){START}(?P<v>{PHONE}){END}",
    needs="00",
    accept=_is_phone,
)
# 555 0132 (office)
PHONE_BEFORE_CUE = Rule(
    "phone",
    rf"(?i){START}(?<!\d )(?P<v>{PHONE})[ (-]{{1,3}}(?:office|mobile|fax|home|cell|work)\b",
    needs="office|mobile|fax|home|cell|work",
    accept=_is_phone,
)
# my zip code is 98187
POSTCODE_AFTER_CUE = Rule(
    "postcode",
    rf"(?i)\b(?:zip|post(?:al)?(?= ?code))(?: ?code)?{LINK}(?P<v>{POSTCODE}){END}",
    needs="zip|post",
    accept=lambda value: len(value) > 2,
)
# 203.0.113.7, but not version 1.2.3.4 or Chrome/120.0.0.0
IPV4 = Rule(
    "ip",
    r"(?<![\w.])(?<![vV]ersion )(?<![a-z]/(?=\d{1,3}\.0\.))(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)",
    needs=".0.0|.00.0|.000.0",
    accept=_is_ip,
)
# 2001:db8::7334
IPV6 = Rule("ip", r"(?i)(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![\w:]|\.\d)", needs=":", accept=_is_ip)
# 47.6062, -122.3321, but not within a longer list of numbers
COORDINATES = Rule(
    "location",
    r"(?<![\d.])(?<!\d,)(?<!\d, )-?\d\d?\.\d{4,9}, ?-?\d{1,3}\.\d{4,9}(?!\d|, ?-?\d)",
    needs=".0000",
    accept=lambda value: not BELOW_ONE.search(value),
)
RULES = [
    EMAIL,
    SPELLED_EMAIL,
    FORMATTED_PHONE,
    PHONE_AFTER_CUE,
    PHONE_BEFORE_CUE,
    POSTCODE_AFTER_CUE,
    IPV4,
    IPV6,
    COORDINATES,
]

# 4155550132. Catalogue numbers have ten digits too, so this applies only to a text in which GOODS finds nothing.
BARE_PHONE = Rule(
    "phone", rf"{START}(?<![\w/=-])1?[2-9]\d\d[2-9]\d{{6}}{END}", needs="0" * 10, accept=_is_valid_us_phone
)
GOODS = re.compile(r"item|product|variant|sku|model|option|price|isbn|\bid\b")
