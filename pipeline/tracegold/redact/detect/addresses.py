"""Street addresses, in the English order (12 Oak Street) and the continental ones (Hauptstraße 12, Via Roma 3)."""

import re
from collections.abc import Iterator

import regex

from tracegold.redact.detect.contacts import POSTCODE
from tracegold.redact.detect.lexicon import word_class
from tracegold.redact.detect.rules import stretches
from tracegold.redact.spelling import TextSpan

COMMON = "street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|drive|terrace|crescent|highway|hwy|parkway|pkwy"
RARER = (
    "dr|court|ct|place|pl|way|circle|cir|square|sq|trail|close|grove|gardens|row|mews|alley|loop|pike|plaza|park|walk"
    "|hill|heights|ridge|crossing|point|pass|path|run|view|vista|via|cove|creek|green|meadow|manor|quay|wharf|parade"
    "|broadway|esplanade|expressway|freeway|turnpike|junction|landing|harbor|gateway|valley|village|spring|estate|marg"
)
LEADING = (
    "rue|avenue|avenida|avda|av|boulevard|bd|chemin|allée|impasse|quai|calle|carrer|camino|paseo|plaza|praça|rua"
    "|travessa|estrada|alameda|rodovia|via|viale|vicolo|piazza|piazzale|corso|strada|ul|ulica|al|aleja"
    "|c/|ул|улица|проспект|jalan|jl"
)
ENDINGS = (
    "straße|strasse|str|weg|gasse|platz|allee|damm|ufer|straat|laan|plein|gracht|kade|dijk|baan|gatan|vägen|gata|gade"
    "|vej|veien|vegen|stien|katu|tie|kuja|braut|vegur|stræti|utca|út|u|tér|ulice|cesta|caddesi|sokak|sok|cad"
)
WORD = r"(?:\p{Lu}[\p{L}'’-]{0,24}+\.?|\d{1,3}(?:st|nd|rd|th))"
JOINT = r"(?:de|del|della|dei|di|da|do|dos|das|du|des|la|le|los|las|van|der|den|of|y)"
WORDS = rf"(?:{JOINT} ){{0,2}}(?:[dl]['’])?{WORD}(?: (?:{JOINT} ){{0,2}}{WORD}){{0,3}}"
HOUSE = r"\d{1,5}+[A-Za-z]?(?:[-/]\d{1,4}+)?\b"
FIRST = rf"(?<![\w$€£.:#-]){HOUSE}"
NOT_A_DRIVE = r"(?i:(?<!(?:hard|test|flash|disk|wheel|usb|ssd|state|thumb|external|portable|google) drive))"
UNIT = r"(?i:apt|apartment|suite|ste|unit|flat)\.? ?#?\d{1,5}+[A-Za-z]?\b"
PART = r"(?:\d\d?[ºª°](?: ?\p{Lu}\b|\p{L}{0,4})|(?:Sector|Block) \d{1,3}\b)"  # Of an address only after its street.
FILLERS = "the|an?|to|of|on|in|for|and|or|per|miles?|minutes?|min|hours?|km|days?|[gt]b|blocks?"
STREETS = [
    rf"{FIRST},? (?:{WORD} ){{1,4}}(?:(?i:{COMMON})|(?=\p{{Lu}})(?i:{RARER})s?(?<!\b\d \D{{1,60}}))\b{NOT_A_DRIVE}"
    r"(?: (?:[NS][EW]?|[EW])\b)?",
    rf"{FIRST} (?:(?!(?:{FILLERS}) )[a-z\d]{{1,20}}+ ){{1,3}}(?:{COMMON}|gardens|grove|mews|ct)\b{NOT_A_DRIVE}",
    rf"{FIRST} (?:{WORD} ){{1,2}}(?:Dr|Court|Ct|Place|Way|Close|Square|Circle|Grove|Gardens|Mews|Row|Loop)\b",
    rf"(?:{FIRST},? )?\b(?i:{LEADING})\.? {WORDS},? (?:n[º°o]\.? ?)?{HOUSE}(?![:%]|[.,]\d)(?<!via .{{1,40}})",
    rf"{FIRST},? (?i:{LEADING})\.? {WORDS}(?<!via .{{1,40}})|\b(?:Rue|Rua|Calle|Avenida) {WORDS}",
    rf"(?<![\p{{L}}-])(?:\p{{Lu}}[\p{{L}}-]{{2,30}}(?:{ENDINGS})(?<!u|(?<!n)tie)|{WORD} (?i:{ENDINGS})"
    rf"|\p{{Ll}}{{3,30}}(?:stra(?:ß|ss)e|straat|gatan))\.? {HOUSE}",
    rf"{FIRST},? (?:rue|calle|rua) (?:{JOINT} ){{0,2}}\p{{Ll}}{{3,25}}",
    rf"\b(?:on|off|corner of) \K(?!Wall |Main |High |Sesame |The )"
    rf"(?:{WORD} ){{1,3}}(?:Street|Avenue|Road|Lane|St)\b",
    r"\b(?i:p\.? ?o\.? box|postfach|(?:psc|unit) \d{1,5},? box) \d{1,6}\b|\b(?i:[adf]po a[aep]) \d{5}\b",
]
# Any words with a number, where the text around them says that they are an address.
LOOSE = rf"(?:{HOUSE},? ){{1,2}}{WORDS}(?: {HOUSE})?|{WORDS} {HOUSE}"
CUE = (
    r"(?i:\b(?:address(?: is| to)?|li(?:ves?|ving) (?:at|on|in)|located (?:at|on)|resid\w{1,4} at|moved? to|corner of"
    r"|(?:sen[dt]|ship(?:ped)?|deliver(?:ed|y)?|mail(?:ed)?)(?: \w{1,12}){0,3}? to))[\s:*\"]{1,6}+"
)
REACH = 160
BESIDE_A_WORD = re.compile(
    r"\d(?:(?<=[^\W\d][ #]\d)|(?<=[^\W\d][.,] \d)|[^\W\d]{0,2},? [^\W\d]|[^\W\d]? \d[^\W\d])|Ru[ea] |Calle |Avenida "
    r"| (?:Street|Avenue|Road|Lane|St)\b"
)
SURE = [regex.compile(pattern) for pattern in STREETS]
LIKELY = [
    regex.compile(rf"{CUE}\K(?:{LOOSE})"),
    regex.compile(rf"(?<![\w$.:-])(?:{LOOSE})(?=\.?,?\s{{1,3}}{UNIT})|{UNIT},? \K(?:{LOOSE})"),
    regex.compile(rf"{FIRST} {WORDS}(?=,\s{WORDS},? (?:[A-Z]{{2}} \d{{5}}|[A-Z]{{1,2}}\d[A-Z\d]? \d[A-Z]{{2}})\b)"),
]
# Unknown words between a house number and a second number or a line end: a street in a language that we do not list.
FOREIGN = regex.compile(
    rf"(?<![\w$.:-])(?:\d{{2,5}} )(?P<words>{WORDS}) {HOUSE}|^ ?(?P<words>{WORDS}) {HOUSE}$", regex.M
)
LABELLED = regex.compile(rf"{LOOSE}|{HOUSE}(?: \p{{L}}{{2,20}}){{1,4}}")
UNITS = regex.compile(rf"\b{UNIT}(?<!(?i:unit) .{{1,6}})|(?<=, ){UNIT}")
BARE_UNIT = regex.compile(rf"\.?,? (?:#\K\d{{1,5}}[A-Za-z]?\b|\K{PART})")
CODES = regex.compile(
    r"(?<=\p{Ll},? [A-Z]{2},? (?:USA,? )?)(?<!(?:ID|NO|PO) )\d{5}(?:-\d{4})?\b"
    r"|\b[a-z]{1,2}\d[a-z\d]? \d(?![kmgt]b|[ap]m|st|nd|rd|th)[abd-hjlnp-uw-z]{2}\b"
    r"|\b(?:[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)\b(?<![GTM]B)"
)
CODE_AFTER = regex.compile(
    rf"\.?(?:,?\s{{1,3}}(?:{UNIT}|{PART}))?(?:,?\s{{1,3}}\p{{L}}{{2,20}}+){{0,4}}?,?\s{{1,3}}"
    rf"\K(?=.{{4}})(?i:{POSTCODE})(?<=[^\s]{{4}}|\d ?\w\w)\b(?![-:/]|\.\d)"
)


def find(text: str) -> Iterator[TextSpan]:
    """Find addresses and postcodes. The patterns are slow, so they see only the text around a number beside a word."""
    for start, end in stretches(map(re.Match.span, BESIDE_A_WORD.finditer(text)), REACH):
        yield from (span.moved(start) for span in _find(text[start:end]))


def _find(text: str) -> Iterator[TextSpan]:
    streets = [found for pattern in SURE for found in pattern.finditer(text)]
    streets += [found for pattern in LIKELY for found in pattern.finditer(text) if not NOT_STREETS.search(found[0])]
    streets += [
        found
        for found in FOREIGN.finditer(text)
        if any(len(word) > 3 and word.istitle() and word_class(word) == "U" for word in found["words"].split())
    ]
    for found in streets:
        yield TextSpan(found.start(), found.start() + len(found[0].rstrip(".")), "address")
        if unit := BARE_UNIT.match(text, found.end()):
            yield TextSpan(*unit.span(), "address")
        code = CODE_AFTER.match(text, (unit or found).end())
        if code and not re.fullmatch(r"20[123]\d|\d{1,3}", code[0]):
            yield TextSpan(*code.span(), "postcode")
    yield from (TextSpan(*found.span(), "address") for found in UNITS.finditer(text))
    yield from (TextSpan(*found.span(), "postcode") for found in CODES.finditer(text))


# With a number, these make a date or a place in a building.
NOT_STREETS = regex.compile(
    r"(?i)\b(?:(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|ember|ober)?|may"
    r"|line|gate|terminal|room|seat|step|page|flight|order|option|version|level|tier|am|pm|usd|eur)\b"
)


def value_at(text: str, start: int, field: str) -> Iterator[TextSpan]:
    """Find the address that begins at `start`, after a label."""
    if found := LABELLED.match(text, start):
        yield TextSpan(*found.span(), "address", field)


def whole(text: str, field: str) -> Iterator[TextSpan]:
    """The value of an address field, up to where the town begins."""
    line = regex.match(r"[^,\n]{3,100}+(?:, ?\d{1,5}\b(?! ?\p{L}))?", text)
    if line and not re.search(r"//|@|^[\d.:]+$|^0x", line[0]) and regex.search(r"\d|\p{L} \p{L}|^\p{Lo}", line[0]):
        yield TextSpan(*line.span(), "address", field)
        if code := CODE_AFTER.match(text, line.end()):
            yield TextSpan(*code.span(), "postcode", field)
