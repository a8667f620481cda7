"""Personal values that give themselves away by their shape, or by the words before them."""

import ipaddress
import re

from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from tracegold.redact.detect.dates import DATE
from tracegold.redact.detect.field_names import RECORDS
from tracegold.redact.detect.lexicon import everyday, word_class
from tracegold.redact.detect.rules import END, LINK, START, Rule, W, digits, unusual
from tracegold.redact.spelling import LETTER

PHONE = r"(?:\+ ?)?\(?\d(?>(?:\d|[ .-]?\(\d{1,4}\)|\)|[ ./-](?=\d)){5,20})(?<=\d)(?: ?(?:x|ext\.? ?)\d{1,6})?"
CODE = r"(?=[\w-]{0,60}\d)[^\W_](?:[\w-]{0,78}[^\W_])?"
# Long numbers are typed in groups.
NUMBERED = rf"\d{{2,4}}(?: \d{{3,6}}\b){{2,5}}(?: \d\b(?! \w))?|{CODE}(?: \d{{4}}\b){{0,4}}"
POSTCODE = (
    r"(?:[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?(?-i:[A-Z]{2})\b|\d{3} \d\d\b"
    r"|\d{2,6}(?:-\d{3,4})?)"
)
HANDLE = r"@?(?P<v>\w[\w.-]{1,62}\w)(?![\w@])"
BOOKING = "reservation|booking|confirmation|pnr|locator"
ID_PREFIXES = "cus|acct|pi|pm|ch|sub|usr|user|cust|ord|order|acc|txn|card|credit_card|gift_card|paypal|certificate"
NOT_ORDERS = "ISO|IEC|RFC|CVE|CWE|SKU|PEP|IEEE|SHA|RSA|RTX|GTX|EN|DIN|HTTP|ERR|ORA|UTF|CP|FY|MODEL"


def _card(text: str) -> bool:
    number = digits(text)
    if re.fullmatch(r"[2-6]\d{3}(?:[ -]\d{4}){3}", text):
        return True
    timestamp = number[0] == "1" and len(number) != 15
    return number[0] in "123456" and not timestamp and bool(luhn.is_valid(number))


def _iban(text: str) -> bool:
    number = re.sub("[ -]", "", text).upper()
    mistyped = text[0].isupper() and len(digits(text)) > 13 and len(number) < 30
    return len(number) > 14 and bool(mistyped or mod_97_10.is_valid(number[4:] + number[:4]))


def _ip(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or text.startswith("255.")) and len(digits(text)) > 3


def _phone(text: str) -> bool:
    date = DATE.fullmatch(text) or re.match(r"(?:19|20)\d\d[-/.]\d\d[-/.]|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d\b", text)
    return 6 < len(digits(text)) < 20 and not date and not re.fullmatch(r"\d+\.\d+|(?:19|20)\d\d-(?:19|20)\d\d", text)


def an_id(text: str) -> bool:
    """Whether a code is long enough to single somebody out, and is no measure, date or slug such as demo-user-1."""
    if re.fullmatch(r"(?i)\d+-?(?:st|nd|rd|th|[kmg]b|am|pm|x|ms|days?|hours?|digits?|months?|years?)|20[12]\d", text):
        return False
    if re.search(r"\d{3}", text):
        return not re.match(r"\d{4}-\d\d-\d\d(?:$|T)", text)
    parts = [part for part in re.split(r"[\W_]", text) if len(part) > 2]
    return len(text) > 4 and not all(everyday(part) for part in parts)


def _locator(text: str) -> bool:
    return not re.fullmatch(r"\d+[A-Z]{0,2}|[A-Z]{1,3}\d+|SHA\d+", text)  # Those are flights, sizes and times.


CONTACTS = [
    Rule("email",
         rf"(?<!{W})(?<![.+-]{W}){W}(?>(?:{W}|[.+'-]{{1,2}}(?={W})){{0,63}})"
         rf"@(?:(?>(?:{W}|-){{1,63}})\.){{1,6}}(?>{LETTER}{{2,24}})",
         needs="@", accept=lambda value: not re.search(r"^git@|\.(?:png|jpg|svg|js|service)$", value)),
    Rule("email",
         r"(?i)(?<![\w.])[\w.]{1,64}+(?: dot \w{1,30}+){0,3}"
         r"(?: ?[\[(]at[\])] ?| @ | at (?=[\w-]{1,40}+ dot |(?:gmail|yahoo|hotmail|outlook|icloud)\.))"
         r"[\w-]{1,40}+(?:(?: ?[\[(]dot[\])] ?| dot |\.)[a-z]{2,20}+){1,3}",
         needs="[at]|(at)| dot | @ |mail.|yahoo.|outlook.|icloud."),
    Rule("phone",
         rf"{START}(?:(?:\+|00(?=[1-9]\d?\d?[ -]))(?=[1-9 (]){PHONE}"
         r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?:x\d{1,6})?|\(\d{2,5}\)[ -]?\d{3,5}[ -]?\d{3,4}"
         rf"|0[1-9]\d{{0,3}}(?>(?:[ ./-]\d{{2,8}}){{1,4}})(?<=[\d ./-]{{10}})|0[1-9]\d{{8,9}}){END}",
         needs="00", accept=lambda value: _phone(value) and len(digits(value)) > 7),
    Rule("phone",
         r"(?i)(?:\b(?:(?:tele)?phone|call(?:ed|ing|s)?|mobile|cell|landline|tel|t[eé]l[eé](?:fon[oe]?|phone)"
         r"|fax|text|sms|ring|reach(?:ed|able)?|contact|whatsapp|dial|answer(?:ing)?|messages?|телефон|handy|celular|móvil"
         r"|(?:my|his|her|their|your|new|this|mi|meine) (?:number|número|nummer))\b|电话|電話|手机|전화)"
         rf"(?>(?:(?!order|id\b|account|item|product)[^\d$€£#(+]){{0,30}}){START}(?P<v>{PHONE}){END}",
         needs="00", accept=_phone),
    Rule("phone", rf"(?i){START}(?<!\d )(?P<v>{PHONE})[ (-]{{1,3}}(?:office|mobile|fax|home|cell|work)\b",
         needs="office|mobile|fax|home|cell|work", accept=_phone),
    Rule("postcode", rf"(?i)\b(?:zip|post(?:al)?(?= ?code))(?: ?code)?{LINK}(?P<v>{POSTCODE}){END}",
         needs="zip|post", accept=lambda value: len(value) > 2),
    Rule("ip", r"(?<![\w.])(?<![vV]ersion )(?<![a-z]/(?=\d{1,3}\.0\.))(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)",
         needs=".0.0|.00.0|.000.0", accept=_ip),
    Rule("ip", r"(?i)(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![\w:]|\.\d)", needs=":", accept=_ip),
    Rule("location", r"(?<![\d.])(?<!\d,)(?<!\d, )-?\d\d?\.\d{4,9}, ?-?\d{1,3}\.\d{4,9}(?!\d|, ?-?\d)",
         needs=".0000", accept=lambda value: not re.search(r"(?<!\d)0\.", value)),
]  # fmt: skip
DOCUMENTS = [
    Rule("iban",
         r"\b(?:[A-Z]{2}\d\d(?:[ -]?[A-Z\d]{4}){2,7}(?:[ -]?\d{1,3}|[A-Z\d]{1,3})?"
         r"|[a-z]{2}\d\d(?: ?[a-z\d]{4})(?: ?\d{4}){1,6}(?: ?\d{1,3})?)\b",
         needs="000", accept=_iban),
    Rule("card",
         rf"{START}(?:\d{{13,19}}+|\d{{4}}([ .-])(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}}))(?!{W}|\.\d)",
         needs="0000", accept=_card),
    Rule("card", r"(?i)\b(?:card|cc|visa|mastercard|amex)\b[^\d$\n]{0,30}+(?P<v>\d(?:[ -]?\d){11,18})(?!\d)",
         needs="card|cc|visa|amex", accept=lambda value: not re.match(r"\d{4}-\d\d-\d\d", value)),
    Rule("last_four",
         r"(?i)(?:\b(?:end(?:s|ing|ed)(?: in| with)?|last (?:4|four)(?: digits)?(?: of [a-z ]{1,30})?)"
         rf"{LINK}|[*x•]{{4}}[ -]?)(?P<v>(?!20[123]\d)\d{{4}}){END}",
         needs="end|last|***|xxx|•"),
    Rule("national_id",  # US, UK, Brazil, Spain, Italy, India, Sweden, China.
         rf"{START}(?:\d{{3}}([- ])\d\d\1\d{{4}}|[A-Z]{{2}} ?\d\d ?\d\d ?\d\d ?[A-D]|\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d"
         r"|(?:\d|[XYZ])\d{7}-?[A-HJ-NP-TV-Z]|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]|[A-Z]{5}\d{4}[A-Z]"
         rf"|\d\d[01]\d[0-3]\d-\d{{4}}|\d{{6}}(?:19|20)\d\d[01]\d[0-3]\d{{4}}[\dX]){END}",
         needs="00"),
    Rule("national_id",
         r"(?i)\b(?:ssn|sin|social(?: security| insurance)?|passport|licen[sc]e(?: plate)?|national (?:id|insurance)"
         rf"|tax (?:id|file)|medica(?:re|id)|steuer-?id|id card|nhs|dni|cpf|bsn|pesel|aadhaar)"
         rf"(?: (?:number|no\.?|id))?{LINK}"
         r"(?P<v>(?-i:[A-Z]{1,3} )?(?=[\w-]{0,20}\d)\w[\w-]{1,24}+(?:[ .]\d{2,6}\b){0,4})",
         needs="ssn|sin |social|passport|licen|national|tax|medica|steuer|id card|nhs|dni|cpf|bsn|pesel|aadhaar",
         accept=lambda value: len(value) > 5 and an_id(value)),
    Rule("national_id",
         rf"(?i:\b(?:plate|registration)(?: number)?{LINK})(?P<v>[A-Z\d]{{1,4}}(?:[ -]?[A-Z\d]{{2,4}}){{1,2}})\b",
         needs="plate|registration", accept=lambda value: re.search(r"[A-Z].*\d|\d.*[A-Z]", value) and len(value) > 5),
    Rule("birth_date",
         r"(?i)\b(?:birth ?(?:day|date)?s?|born|dob|d\.o\.b|bday|geb|geboren|geburts(?:datum|tag)"
         r"|nacimiento|nací|nacid[oa]|nascita|nascimento|naissance|née? le)\b"
         rf"[^\d\n]{{0,40}}?(?P<v>{DATE.pattern})",
         needs="birth|born|dob|d.o.b|bday|geb|naci|nací|nasci|naiss|né"),
]  # fmt: skip
IDS = [
    Rule("id",
         rf"(?i)(?<![a-z])(?P<field>{RECORDS})s?(?:(?<!return) (?!USD|EUR|GBP)(?=(?-i:[A-Z]){{1,3}}-?\d{{3}})"
         r"|(?:,? |[(.]|(?=nummer))(?:with |the )?"
         rf"(?:id|identifier|number|num|no|nr|ref|reference|code|nummer)s?\b\.?{LINK}(?:\d\. \**)?"
         r"|(?<!line)(?<!return)(?<!refund)(?<!payment)(?<!bill)(?<!purchase)(?<!card)(?:ung)?(?: is| was)?"
         r"[ #*\"'`(/]{1,4}+(?:(?<=#)|(?<=order )|(?!\d{3}\b)))"
         rf"(?P<v>{NUMBERED}){END}",
         needs=re.sub("_[a-z]+", "", RECORDS), accept=an_id),
    Rule("id",
         r"(?i)\b(?P<field>order|account|booking|invoice|tracking|ticket)s?\b"
         r"(?:(?!item|product|sku|zip|total|amount|price|worth|balance|error|code|flight|status|date|placed)[^\d$€£.\n{}]){1,32}?"
         rf"{START}(?P<v>[A-Z]{{0,3}}\d{{5,20}}+)(?<!000){END}",
         needs="00000"),
    Rule("id", rf"(?i:\b(?P<field>{BOOKING})s?(?: (?:id|number|code|reference|ref)s?)?{LINK})(?P<v>[A-Z]{{6}})\b",
         needs=BOOKING, accept=unusual),
    Rule("id", rf"(?i)\bsort code{LINK}(?P<v>\d\d[ -]?\d\d[ -]?\d\d)\b", needs="sort code", field="sort_code"),
    Rule("id",
         rf"(?i)\b(?P<field>imei|imsi|iccid|mrn|ref)\b\.?(?: number| on \w{{1,5}} \w{{1,9}})?"
         rf"{LINK}(?P<v>{NUMBERED}){END}",
         needs="imei|imsi|iccid|mrn|ref", accept=lambda value: an_id(value) and len(digits(value)) > 3),
    Rule("id", r"(?<![\w#-])(?=[A-Z]{0,5}\d)[A-Z\d]{6}(?![\w-])", needs=BOOKING, accept=_locator),
    Rule("id", r"(?<![\w&])#(?P<v>[A-Za-z]{0,4}-?\d{4,20}+)\b",
         needs="#", accept=lambda value: not re.fullmatch(r"0+|(?i:[a-f]\d{5}|[a-f]{2}\d{4})", value)),  # Colours.
    Rule("id",
         r"(?<![\w-])(?i:(?<!model )(?<!sku )(?<!item )(?<!product )(?<!flight )(?<!error )(?<!part ))"
         rf"(?!(?:{NOT_ORDERS})-|(?!ORD|INV)[A-Z]{{2,5}}-\d\d00\b)"
         r"[A-Z]{1,5}-\d{4,20}+(?:-\d{1,10}+){0,3}(?![\w-])",
         needs="-0000", accept=lambda value: not re.search(r"\d{4}-\d\d-\d\d$", value)),
    Rule("id",
         rf"\b(?:(?:{ID_PREFIXES})"
         r"[_-](?=[A-Za-z]{0,20}\d)[A-Za-z\d]{4,40}+(?!-)|1Z[A-Z\d]{16}|\d{3}-\d{7}-\d{7}|[A-Z]{2}\d{9}[A-Z]{2})\b",
         needs=f"{ID_PREFIXES}|0z|0000000", accept=an_id),
    Rule("id", r"(?i)(?<![\w:-])[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}(?![\w:-])",
         needs="0:|0-", field="mac"),
    Rule("id", r"\b(?=\d{0,16}[A-Z])[A-HJ-NPR-Z\d]{12}\d{5}\b", needs="00000", field="vin"),
    Rule("username", rf"(?i)\b(?:user ?(?:name|id)|(?:login|handle) is|logged in as|for user){LINK}{HANDLE}",
         needs="user|log|handle",
         accept=lambda value: unusual(value) and word_class(value) != "P" and "_id" not in value),
    Rule("username", r"(?<![\w.])[A-Za-z]{2,20}+[_.][A-Za-z]{2,20}+_?\d{2,8}+\b(?!@)", needs="00",
         accept=lambda value: re.match("[GgF][^ws]|U[GgFf]", "".join(map(word_class, re.split(r"[_.\d]", value)[:2])))),
    Rule("username",
         r"(?:(?<![\w/])/home/|[/\\]Users[/\\]{1,4}|linkedin\.com/in/|(?:facebook|instagram|twitter|/x)\.com/)"
         r"(?P<v>\w[\w.-]{1,62}+)",
         needs="home/|users|.com/",
         accept=lambda value: unusual(value) and value not in ("ubuntu", "appuser", "jovyan", "ec2-user", "vscode")),
    Rule("username", r" - (?P<v>\w[\w.-]{1,62}+) \[\d\d/", needs=" [00/", accept=unusual),  # In an access log.
    Rule("username", r"(?<![^\s(])@(?P<v>[A-Za-z][\w.]{2,30}\w)(?![\w(/@])",
         needs="@", accept=lambda value: word_class(re.split(r"[_.\d]", value)[0]) in "GgF"),
]  # fmt: skip
RULES = [*DOCUMENTS, *IDS, *CONTACTS]
NEXT_ID = re.compile(
    rf"""[*"'`]{{0,2}}(?:,? (?:and|or|&) |, ?|\s{{1,4}}(?:\d\d?\.|[-*]) )[#*"'`]{{0,3}}(?P<v>[\w-]{{4,40}}+){END}"""
)

# What a value looks like once a label has said what it is.
VALUES = {
    rule.kind: rule
    for rule in [
        Rule("phone", PHONE, accept=lambda value: len(digits(value)) > 6),
        Rule("birth_date", rf"{DATE.pattern}|(?:19|20)\d\d$"),
        Rule("last_four", r"\d{4}\b"),
        Rule("card", r"\d(?:[ -]?\d){11,18}"),
        Rule("iban", r"[A-Za-z]{2}\d\d(?: ?[A-Z\d]){8,30}"),
        Rule(
            "national_id", rf"(?:[A-Z]{{1,3}} )?{CODE}(?:[ .]\d{{2,6}}\b){{0,4}}", accept=lambda value: len(value) > 4
        ),
        Rule("postcode", rf"(?i:{POSTCODE})\b", accept=lambda value: len(value) > 2),
        Rule("location", r"-?(?P<v>\d{1,3}\.\d{3,16})"),
        Rule("username", HANDLE, accept=unusual),
        Rule("id", rf"#?(?P<v>{NUMBERED}|[A-Z]{{6}}){END}(?![@:])", accept=an_id),
    ]
}


def _dialled(text: str) -> bool:
    import phonenumbers

    return phonenumbers.is_valid_number(phonenumbers.parse(text, "US"))


# Catalogue numbers have ten digits too, so this one applies only where nothing speaks of goods.
BARE_PHONE = Rule("phone", rf"{START}(?<![\w/=-])1?[2-9]\d\d[2-9]\d{{6}}{END}", needs="0" * 10, accept=_dialled)
GOODS = re.compile(r"item|product|variant|sku|model|option|price|isbn|\bid\b")

# A customer's answer has no cue of its own: the question had it. These apply once the conversation raises a topic.
TOPICS = {  # In lower case, and with no \b in front: either would make the search ten times slower.
    "birth_date": re.compile(r"birth|dob\b(?<!\wdob)"),
    "postcode": re.compile(r"zip\b(?<!\wzip)|post(?:al )?code"),
    "id": re.compile(r"(?:order|account|booking|customer|member|tracking|phone|policy) (?:number|id)\b"),
}
ANSWERS = [
    Rule("birth_date", DATE.pattern, needs="0000", accept=lambda value: re.search(r"\b(?:19\d\d|200\d)\b", value)),
    Rule("postcode", rf"\A.{{0,150}}?{START}(?P<v>\d{{5}})(?<!000){END}(?!.{{150}})", needs="00000"),
    Rule("id",
         rf"\A(?!.{{80}})(?:(?!item|product|sku|error).)*?{START}(?P<v>[A-Za-z]{{0,3}}-?\d{{5,20}}+)(?<!000){END}",
         needs="00000"),
]  # fmt: skip
