"""Values that give themselves away by their shape, or by the words before them.

Every repeat here is bounded or possessive behind a look-behind, which keeps the time linear in the text.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from tracegold.redact.dates import DATE
from tracegold.redact.fields import RECORDS, label_kind, snake
from tracegold.redact.lexicon import word_class
from tracegold.redact.spelling import UNSPACED, Span

W = rf"[^\W{UNSPACED}]"
START = rf"(?<!{W})(?<![$€£¥])(?<!\d[.,-])"  # Not in the middle of a word, a number or an amount.
END = rf"(?!{W}|[.,-]\d|%| ?(?:USD|EUR|GBP|€|dollars|euros|ms|bytes|tokens)\b)"
LINK = (
    r"""(?:[\s:=#*"'`(,-]|\b(?:is|was|are|it's|it|be|should|would|might|of|on|now|to|as|es|ist|est|lautet)\b){0,12}+"""
)
PHONE = r"(?:\+ ?)?\(?\d(?:\d|[ .-]?\(\d{1,4}\)|\)|[ ./-](?=\d)){5,20}+(?<=\d)(?: ?(?:x|ext\.? ?)\d{1,6})?"
CODE = r"(?=[\w-]{0,60}\d)[^\W_](?:[\w-]{0,78}[^\W_])?"
POSTCODE = r"(?:[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?[A-Z]{2}\b|\d{2,6}(?:-\d{3,4})?)"
SECRET_PREFIX = (
    r"sk-(?:ant-(?:api\d\d-)?|proj-|lf-|or-)?|pk-lf-|[srp]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|gsk_"
    r"|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|hf_|npm_|pypi-|SG\.|shp(?:at|ss|ca|pa)_|sq0(?:atp|csp)-|do[opr]_v1_"
    r"|lsv2_|pplx-|xai-|r8_|dapi|key-|lin_api_|ntn_|secret_|hv[sb]\.|glsa_|dckr_pat_|sntry[su]_|tvly-|pcsk_|sbp_"
    r"|nvapi-|PMAK-|ATATT|xkeysib-|AGE-SECRET-KEY-|pat-|figd_|dp\.[a-z]{2}\.|tskey-|AKIA|ASIA"
)
PLACEHOLDER = re.compile(
    r"(?i)\W*+(?:x+|redacted|scrubbed|none|null|nil|true|false|undefined|n/a)?\W*+|[<{$\[].*[>}\]]"
)


def digits(text: str) -> str:
    return "".join(str(int(digit)) for digit in re.findall(r"\d", text))


def _card(text: str) -> bool:
    number = digits(text)
    timestamp = text.isdigit() and number[0] == "1" and len(number) != 15
    grouped = re.fullmatch(r"[2-6]\d{3}(?:[ -]\d{4}){3}", text)
    return bool(
        grouped or (12 < len(number) < 20 and number[0] in "123456" and not timestamp and luhn.is_valid(number))
    )


def _iban(text: str) -> bool:
    number = re.sub("[ -]", "", text).upper()
    plausible = text[0].isupper() and len(digits(text)) > 13 and len(number) < 30
    return len(number) > 14 and bool(plausible or mod_97_10.is_valid(number[4:] + number[:4]))


def _ip(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or text.startswith("255.")) and len(digits(text)) > 3


def _phone(text: str) -> bool:
    return (
        6 < len(digits(text)) < 20 and not DATE.match(text) and not re.fullmatch(r"\d+\.\d+|(?:19|20)\d\d-\d{4}", text)
    )


def _random(text: str) -> bool:
    """Whether letters of both cases and digits alternate as in a key, rather than as in a path or a class name."""
    if re.match(r"(?:call|toolu|srvtoolu|msg|msgbatch|chatcmpl|req|resp|run|fc)[_-]", text):
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", text)
    mixed = all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", r"\d"))
    return mixed and len(runs) > len(text) / 3.2


def _not_a_word(text: str) -> bool:
    """Whether a password can be told from the next word of a sentence."""
    parts = re.split("[-/']", text.strip("*()"))
    return not PLACEHOLDER.fullmatch(text) and not all(part.isalpha() and word_class(part) in "wsmn" for part in parts)


def _an_id(text: str) -> bool:
    measure = re.fullmatch(r"(?i)\d+-?(?:st|nd|rd|th|[kmg]b|am|pm|x|ms|days?|hours?|digits?|months?|years?)", text)
    return len(text) > 2 and not (measure or DATE.match(text) or re.fullmatch(r"20[12]\d", text))


class Rule(NamedTuple):
    kind: str
    needs: str  # A quick test of the lower-cased text, which spares most texts most rules.
    pattern: str  # The value is the group `v`, or else the whole match.
    accept: Callable[[str], object] = bool


RULES = [
    Rule("secret", "private key", r"PRIVATE KEY(?: BLOCK)?-----\s*+(?P<v>(?:[\w+/=:,.\s]|-(?!-))*+)"),
    Rule("secret", "eyj", r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{4,}+(?:\.[\w-]++)*+"),
    Rule("secret", "", rf"(?<![\w-])(?:{SECRET_PREFIX})(?=[\w.-]{{0,60}}[\dA-Z]|[a-z]{{20}})[\w-]{{12,}}+(?:\.[\w-]{{8,}}+)*+"),
    Rule("secret", "://", r"://[^\s:/@]{0,100}+:(?P<v>[^\s/]{1,200})@(?=[\w\[])", lambda v: not PLACEHOLDER.fullmatch(v)),
    Rule("secret", "hooks", r"(?:hooks\.slack\.com/\w{1,20}|/api/webhooks)/(?P<v>[\w/-]{16,}+)"),
    Rule("secret", "bearer|basic|token|key", r"(?i)\b(?:bearer|basic|token|key) (?:is |was )?[\"'`]?(?P<v>[\w.~+/-]{12,}+=*+)",
         lambda v: re.search(r"\d|=|[a-z][A-Z]\w?\w?[A-Z]", v[:200]) and _not_a_word(v)),
    Rule("secret", r"[?&]key=", r"[?&]key=(?P<v>[\w-]{12,}+)"),
    Rule("secret", r"\d:a", r"(?<!\d)\d{8,10}:AA[\w-]{30,}+"),
    Rule("secret", r"[0-9a-f]{32}", r"\b(?:(?:AC|SK)[0-9a-f]{32}|[0-9a-f]{32}-us\d\d?)\b"),
    Rule("secret", r" (?:-u|--user) ", r" (?:-u|--user) [\"']?[^\s:]{1,100}+:(?P<v>[^\s\"']{3,200}+)"),
    Rule("secret", "pass|pw|contrase|senha",
         r"(?i)\b(?:pass(?:word|code|phrase|wort)|pwd?|contraseña|mot de passe|senha)(?: (?:for|to|on)(?: [\w'-]{1,20}){1,3}?(?= is))?"
         rf"{LINK}(?<=[\s:=\"'`])(?P<v>[^\s\"'`]{{3,200}}[^\s\"'`.,;:?)])", lambda v: _not_a_word(v.rstrip("!")) and not v.endswith("'s")),
    Rule("secret", "pin|cv|otp|code",
         rf"(?i)\b(?:pin|cv[vc]2?|otp|passcode|(?:security|verification|2fa|time|login|access) code)(?: code| number)?{LINK}(?P<v>\d{{3,8}}){END}"),
    Rule("email", "@", rf"(?<!{W})(?<![.+-]{W}){W}(?:{W}|[.+'-](?={W})){{0,63}}+@(?:(?:{W}|-){{1,63}}+\.){{1,6}}[a-zA-Z]{{2,24}}+",
         lambda v: not re.search(r"^git@|\.(?:png|jpg|svg|js|service)$", v)),
    Rule("email", r"\[at|\(at| dot ", r"(?i)(?<![\w.])[\w.]{1,64}+(?: dot \w{1,30}+){0,3}(?: ?[\[(]at[\])] ?| at (?=[\w-]{1,40}+ dot ))"
         r"[\w-]{1,40}+(?:(?: ?[\[(]dot[\])] ?| dot |\.)[a-z]{2,20}+){1,3}"),
    Rule("iban", r"[a-z]\d\d", r"\b(?:[A-Z]{2}\d\d(?:[ -]?[A-Z\d]{4}){2,7}(?:[ -]?\d{1,3}|[A-Z\d]{1,3})?"
         r"|[a-z]{2}\d\d(?: ?[a-z\d]{4})(?: ?\d{4}){1,6}(?: ?\d{1,3})?)\b", _iban),
    Rule("card", r"\d{4}", rf"{START}(?:\d{{13,19}}+|\d{{4}}([ .-])(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}}))(?!{W}|\.\d)", _card),
    Rule("card", "card|cc|visa|amex", rf"(?i)\b(?:card|cc|visa|mastercard|amex)\b[^\d$\n]{{0,30}}+(?P<v>\d(?:[ -]?\d){{11,18}})(?!\d)"),
    Rule("national_id", r"\d\d", rf"{START}(?:\d{{3}}([- ])\d\d\1\d{{4}}|[A-Z]{{2}} ?\d\d ?\d\d ?\d\d ?[A-D]|\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d"
         rf"|\d{{8}}-?[A-HJ-NP-TV-Z]|[A-Z]{{6}}\d\d[A-Z]\d\d[A-Z]\d{{3}}[A-Z]|[A-Z]{{5}}\d{{4}}[A-Z]|\d\d[01]\d[0-3]\d-\d{{4}}){END}"),
    Rule("national_id", "ssn|social|passport|licen|national|tax|nhs|dni|cpf|bsn|pesel|aadhaar|plate",
         r"(?i)\b(?:ssn|social security|passport|licen[sc]e(?: plate)?|national (?:id|insurance)|tax id|nhs|dni|cpf|bsn|pesel|aadhaar)"
         rf"(?: (?:number|no\.?|id))?{LINK}(?P<v>(?-i:[A-Z]{{1,3}} )?(?=[\w-]{{0,20}}\d)\w[\w-]{{2,24}}+(?:[ .]\d{{2,6}}\b){{0,4}})", lambda v: len(v) > 5 and _an_id(v)),
    Rule("ip", r"\d\.\d", r"(?<![\w.])(?<![vV]ersion )(?<![a-z]/(?=\d{1,3}\.0\.))(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)", _ip),
    Rule("ip", r":[0-9a-f]{0,4}:", r"(?i)(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![\w:]|\.\d)", _ip),
    Rule("id", r"[:-]\w\w[:-]\w\w[:-]", r"(?i)(?<![\w:-])[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}(?![\w:-])"),
    Rule("birth_date", "birth|born|dob|d.o.b|bday|geb|naci|né", r"(?i)\b(?:birth ?(?:day|date)?s?|born|dob|d\.o\.b|bday|geboren|nacimiento|nací|née? le)\b"
         rf"[^\d\n]{{0,40}}?(?P<v>{DATE.pattern})"),
    Rule("phone", r"\d\d", rf"{START}(?:(?:\+|00(?=[1-9]\d?\d?[ -]))(?=[1-9 (]){PHONE}|(?:1[ .-])?(?:\(\d{{3}}\) ?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}(?:x\d{{1,6}})?"
         rf"|\(\d{{2,5}}\)[ -]?\d{{3,5}}[ -]?\d{{3,4}}|0[1-9]\d{{0,3}}(?:[ ./-]\d{{2,8}}){{1,4}}+(?<=[\d ./-]{{10}})|0[1-9]\d{{8,9}}){END}",
         lambda v: _phone(v) and len(digits(v)) > 7),
    Rule("phone", "phone|call|mobile|cell|tel|fax|text|reach|contact|whatsapp|sms|ring|dial|answer|number|messag|número|nummer",
         r"(?i)\b(?:(?:tele)?phone|call(?:ed|ing|s)?|mobile|cell|tel|tel[eé]fon[oe]?|fax|text|reach(?:ed)?|contact|whatsapp|sms|ring|dial"
         rf"|answer(?:ing)?|messages?|(?:my|his|her|their|your|new|this|mi|meine) (?:number|número|nummer))\b(?:(?!order|id\b|account)[^\d$€£#(+]){{0,30}}+{START}(?P<v>{PHONE}){END}", _phone),
    Rule("phone", "office|mobile|fax|home|cell|work", rf"(?i){START}(?<!\d )(?P<v>{PHONE})[ (-]{{1,3}}(?:office|mobile|fax|home|cell|work)\b", _phone),
    Rule("last_four", r"\d{4}", r"(?i)(?:\b(?:end(?:s|ing|ed)(?: in| with)?|last (?:4|four)(?: digits)?(?: of [a-z ]{1,30})?)"
         rf"{LINK}|[*x•]{{4}}[ -]?)(?P<v>(?!20[123]\d)\d{{4}}){END}"),
    Rule("postcode", "zip|post", rf"(?i)\b(?:zip|post(?:al)?(?= ?code))(?: ?code)?{LINK}(?P<v>{POSTCODE}){END}", lambda v: len(v) > 2),
    Rule("id", r"\d", rf"(?i)(?<![a-z])(?P<field>{RECORDS})s?(?: (?:id|identifier|number|num|no|nr|ref|reference|code|nummer)s?\.?{LINK}"
         rf"|(?<!line)(?<!return)(?<!refund)(?<!payment)(?<!bill)(?<!purchase)(?<!card)(?:nummer)?(?: is| was)?[ #*\"'`(/]{{1,4}}+)(?P<v>{CODE}(?: \d{{4}}\b){{0,4}}){END}", _an_id),
    Rule("id", "reservation|booking|confirmation|pnr|locator", r"(?i:\b(?P<field>reservation|booking|confirmation|pnr|locator)s?(?: (?:id|number|code|reference|ref)s?)?"
         rf"{LINK})(?P<v>[A-Z]{{6}})\b", lambda v: word_class(v) not in "wsmn"),
    Rule("id", r"#[a-z]{0,4}-?\d{4}", r"(?<![\w&])#(?P<v>[A-Za-z]{0,4}-?\d{4,20}+)\b", lambda v: not re.fullmatch(r"0+|(?i:[a-f]\d{5}|[a-f]{2}\d{4})", v)),
    Rule("id", r"[a-z]-\d{4}", r"(?<![\w-])(?!(?:ISO|IEC|RFC|CVE|CWE|SKU|PEP|IEEE|SHA|RSA|RTX|GTX|EN|DIN|HTTP|ERR|ORA|UTF|CP|FY|WH|WF|MODEL)-)"
         r"[A-Z]{1,5}-\d{4,20}+(?:-\d{1,10}+){0,3}(?![\w-])", lambda v: not DATE.search(v)),
    Rule("id", r"\d{4}|_", r"\b(?:(?:cus|acct|pi|pm|ch|sub|usr|user|cust|ord|order|acc|txn|card|credit_card|gift_card)_(?=[A-Za-z]{0,20}\d)[A-Za-z\d]{4,40}+"
         r"|1Z[A-Z\d]{16}|\d{3}-\d{7}-\d{7}|[A-Z]{2}\d{9}[A-Z]{2})\b"),
    Rule("username", "user|login|handle", rf"(?i)\b(?:user ?(?:name|id)|login|handle){LINK}@?(?P<v>\w[\w.-]{{1,62}}\w)(?![\w@])", _not_a_word),
    Rule("username", r"[a-z]_[a-z]+_?\d", r"(?<![\w.])[A-Za-z]{2,20}+_[A-Za-z]{2,20}+_?\d{2,8}+\b",
         lambda v: word_class(v.split("_")[0]) in "GgFU" and word_class(re.split(r"[_\d]", v)[1]) not in "ws"),
    Rule("username", r"home/|users|\.com/", r"(?:(?<![\w/])/home/|[/\\]Users[/\\]{1,4}|linkedin\.com/in/|(?:facebook|instagram|twitter|/x)\.com/)(?P<v>\w[\w.-]{1,62}+)",
         lambda v: _not_a_word(v) and v not in ("ubuntu", "appuser", "jovyan", "ec2-user", "vscode")),
    Rule("username", "@", r"(?<![^\s(])@(?P<v>[A-Za-z][\w.]{2,30}\w)(?![\w(/@])", lambda v: word_class(re.split(r"[_.\d]", v)[0]) in "GgF"),
    Rule("location", r"\.\d{4}", r"(?<![\d.])-?\d\d?\.\d{4,9}, ?-?\d{1,3}\.\d{4,9}(?![\d,])", lambda v: not re.search(r"(?<!\d)0\.", v)),
    Rule("secret", r"[\w+/-]{24}", r"(?<![\w+/-])[\w+/-]{24,}+={0,2}", lambda v: v.isascii() and _random(v[:200])),
]  # fmt: skip
COMPILED = [(rule, re.compile(rule.needs), re.compile(rule.pattern)) for rule in RULES]

# What a value looks like once a label has said what it is.
VALUES: dict[str, tuple[re.Pattern[str], Callable[[str], object]]] = {
    "secret": (re.compile(r"(?i:(?:bearer|basic|token) )?(?P<v>[^\s\"'`]*[^\s\"'`,;.)}\]])"), _not_a_word),
    "phone": (re.compile(PHONE), lambda v: len(digits(v)) > 6),
    "birth_date": (DATE, bool),
    "last_four": (re.compile(r"\d{4}\b"), bool),
    "card": (re.compile(r"\d(?:[ -]?\d){11,18}"), bool),
    "iban": (re.compile(r"[A-Za-z]{2}\d\d(?: ?[A-Z\d]){8,30}"), bool),
    "national_id": (re.compile(rf"(?:[A-Z]{{1,3}} )?{CODE}(?:[ .]\d{{2,6}}\b){{0,4}}"), lambda v: len(v) > 4),
    "postcode": (re.compile(rf"{POSTCODE}\b"), lambda v: len(v) > 2),
    "location": (re.compile(r"-?\d{1,3}\.\d{3,16}"), bool),
    "username": (re.compile(r"@?(?P<v>\w[\w.-]{1,62}\w)(?![\w@])"), _not_a_word),
    "id": (
        re.compile(rf"#?(?P<v>{CODE}|(?!NUMBER|STATUS)[A-Z]{{6}}){END}(?![@:])"),
        lambda v: _an_id(v) and _not_a_word(v),
    ),
}
SEPARATOR = re.compile(r"""(?:[:=](?<!::)(?![:/=])>?|>(?<=\w>))[ \t*]{0,20}+\[?(?P<quote>["'`]?)""")
LABEL_BEFORE = re.compile(r"""(?:\([^()]{0,20}\))?["'*\] ]{0,4}(?P<label>[\w #'’.-]{1,40})""")
QUOTED = re.compile(r"""[^"'`\n]{1,2000}+(?=["'`])""")


def shaped(text: str) -> Iterator[Span]:
    lowered = text.lower()
    for rule, needs, pattern in COMPILED:
        if needs.search(lowered):
            value = "v" if "v" in pattern.groupindex else 0
            for found in pattern.finditer(text):
                if rule.accept(found[value]):
                    field = f"{snake(found['field'])}_id" if "field" in pattern.groupindex else None
                    yield Span(*found.span(value), rule.kind, field)


def labels(text: str) -> Iterator[tuple[str, str, int]]:
    """The kind, the label and where the value starts, for each `label: value`, `label=value` and `<label>value`."""
    for found in SEPARATOR.finditer(text):
        before = text[max(0, found.start() - 60) : found.start()]
        backwards = LABEL_BEFORE.match(re.sub(r"\s?\([^()]*\)(?=\W*$)", "", before)[::-1])
        if backwards and (label := backwards["label"][::-1].strip()):
            closing = before.endswith("</" + label)
            if not closing and (kind := "name" if snake(label) == "name" else label_kind(label)):
                yield "person" if snake(label) == "name" else kind, snake(label), found.end()


def value_at(text: str, start: int, kind: str, field: str) -> Iterator[Span]:
    """The value of a known kind that starts here, if it looks like one."""
    pattern, accept = VALUES[kind]
    stop = start + 4000
    if kind == "secret":
        # In quotes, or straight after an equals sign, even an ordinary word is the password.
        if text[start - 1] in "\"'`" and (quoted := QUOTED.match(text, start)):
            yield from whole(quoted[0], kind, field, start)
            return
        if text[start - 1] == "=":
            pattern, accept = ASSIGNED, lambda value: not PLACEHOLDER.fullmatch(value) and not CALL.match(value)
    if (found := pattern.match(text, start, stop)) and accept(found[value := "v" if pattern.groupindex else 0]):
        yield Span(*found.span(value), kind, field)


ASSIGNED = re.compile(r"[^\s\"'`&;,)]{3,}+")
CALL = re.compile(r"[A-Za-z_.]{1,80}[(\[]|(?:self|os|settings|config|args)\.|(?:password|token|api_key|secret)$")


def whole(text: str, kind: str, field: str, offset: int = 0) -> Iterator[Span]:
    """The value of a field whose key says what it holds."""
    if PLACEHOLDER.fullmatch(text[:200]):
        return
    word = bool(re.fullmatch(r"[\w.|:@+-]{2,200}", text)) and "@" not in text
    if kind == "secret":
        scheme = re.match(r"(?i)(?:bearer|basic|token) ", text)
        if len(text) > 2 and (text.count(" ") < 4 or re.search("pass|cookie", field)):
            yield Span(offset + (scheme.end() if scheme else 0), offset + len(text), kind, field)
    elif word and (kind == "username" or (kind == "id" and re.search("(?:id|uid|code|ref|reference)s?$", field))):
        if kind == "username" or len(text) > 2:
            if _not_a_word(text) or text.isupper():
                yield Span(0, len(text), kind, field)
    elif kind in VALUES:
        yield from value_at(text + " ", len(text) - len(text.lstrip()), kind, field)
