"""Passwords, keys and tokens."""

import re
from collections.abc import Iterator

from tracegold.redact.detect.rules import END, LINK, PLACEHOLDER, Rule, unusual
from tracegold.redact.spelling import TextSpan

PREFIX = (
    r"sk-(?:ant-(?:api\d\d-)?|proj-|lf-|or-)?|pk-lf-|[srp]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|gsk_"
    r"|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|hf_|npm_|pypi-|SG\.|shp(?:at|ss|ca|pa)_|sq0(?:atp|csp)-|do[opr]_v1_"
    r"|lsv2_|pplx-|xai-|r8_|dapi|key-|lin_api_|ntn_|secret_|hv[sb]\.|glsa_|dckr_pat_|sntry[su]_|tvly-|pcsk_|sbp_"
    r"|nvapi-|PMAK-|ATATT|xkeysib-|AGE-SECRET-KEY-|pat-|figd_|dp\.[a-z]{2}\.|tskey-|AKIA|ASIA|sk_|NRAK-|glc_"
)
PASSWORD = r"(?i)\b(?:pass(?:word|code|phrase|wort)|pwd?|contraseña|mot de passe|senha)"
# What people say about a password, as against the password itself.
STATES = re.compile(
    r"(?i)\w+(?:ed|ing|ly|ble)|wrong|(?:in)?correct|(?:in)?valid|weak|strong|short|long|(?:in)?secure|safe|reset|empty"
    r"|blank|fine|ok(?:ay)?|right|old|new|lost|gone|bad|good|broken|stolen|forgotten|unknown|hidden|set|different"
    r"|private|secret|confidential|optional|mandatory|sensitive|temporary|here|there|below|above|not|that|this|it|what"
)
SCHEME = r"(?i:(?:bearer|basic|token) )?"
CODE = re.compile(r"[A-Za-z_.]{1,80}[(\[]|(?:self|os|settings|config|args)\.|(?:password|token|api_key|secret)$")


def _filled(text: str) -> bool:
    return not PLACEHOLDER.fullmatch(text[:200])


def _random(text: str) -> bool:
    """Whether letters of both cases and digits alternate as in a key, rather than as in a path or a class name."""
    text = text[:200]
    if not text.isascii() or re.match(r"(?:call|toolu|srvtoolu|msg|msgbatch|chatcmpl|req|resp|run|fc)[_-]", text):
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", text)
    return all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", r"\d")) and len(runs) > len(text) / 3.2


def _keylike(text: str) -> bool:
    """Not words and small numbers, such as key-value-store-v2."""
    return any(len(part) > 5 and unusual(part) for part in re.split(r"[-_./]", text[:200])) or text.count("-") > 3


RULES = [
    Rule("secret",
         r"PRIVATE KEY(?: BLOCK)?-----\s*+"
         r"(?P<v>(?:[\w+/=:,]++|-(?!-)|\s++(?=[\w+/=:,-]{12}|\S++\s++-----))+)",
         needs="private key", accept=lambda value: len(value) > 15),
    Rule("secret", r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{4,}+(?:\.[\w-]++)*", needs="eyj"),
    Rule("secret", rf"(?<![\w-])(?:{PREFIX})(?=[\w.-]{{0,60}}[\dA-Z]|[a-z]{{20}})[\w-]{{10,}}+(?:\.[\w-]{{8,}}+)*",
         needs="-|_|.|aiza|akia|asia|atatt|dapi", accept=_keylike),
    Rule("secret", r"://[^\s:/@]{0,100}+:(?P<v>[^\s/]{1,200})@(?=[\w\[])", needs="://", accept=_filled),
    Rule("secret", r"://(?P<v>[0-9a-f]{32})@", needs="://"),
    Rule("secret", r"(?:hooks\.slack\.com/\w{1,20}|/api/webhooks)/(?P<v>[\w/-]{16,}+)", needs="hooks"),
    Rule("secret", r"(?i)\b(?:bearer|basic|token|key|secret) (?:is |was )?[\"'`]?(?P<v>[\w.~+/-]{10,}(?<!\.)=*+)",
         needs="bearer|basic|token|key|secret",
         accept=lambda value: re.search(r"\d|=|[a-z][A-Z]\w?\w?[A-Z]", value[:200]) and _keylike(value)),
    Rule("secret", r"[?&](?:key|code|auth)=(?P<v>[\w-]{12,}+)", needs="key=|code=|auth="),
    Rule("secret", r"(?<!\d)\d{8,10}:AA[\w-]{30,}+", needs=":aa"),
    Rule("secret", r"\b(?:(?:AC|SK)[0-9a-f]{32}|[0-9a-f]{32}-us\d\d?)\b", needs="ac|sk|-us"),
    Rule("secret", r" (?:-u|--user) [\"']?[^\s:]{1,100}+:(?P<v>[^\s\"']{3,200}+)",
         needs=" -u | --user ", accept=_filled),
    Rule("secret",
         r"(?:\b(?:mysql\w{0,5} [^\n]{0,100}?(?<= )-p|redis-cli [^\n]{0,100}?(?<= )-a |sshpass -p ?)"
         r"|--(?:password|token|api-key) )[\"']?(?P<v>[^\s\"'-][^\s\"']{2,200}+)",
         needs="mysql|redis-cli|sshpass|--", accept=unusual),
    Rule("secret", r"(?i)\b(?:set-)?cookie: ?(?P<v>[\w.-]{1,60}=[^\s;\"']++(?:; [\w.-]{1,60}=[^\s;\"']++)*)",
         needs="cookie:"),
    Rule("secret",
         rf"{PASSWORD}(?: (?:for|to|on)(?: [\w'@.-]{{1,40}}){{1,3}}?(?= is))?{LINK}(?<=[\s:=\"'`])"
         r"(?P<v>[^\s\"'`]{3,200}[^\s\"'`.,;:?)*])",
         needs="pass|pw|contrase|senha", accept=lambda value: unusual(value) and not CODE.match(value)),
    Rule("secret", rf"{PASSWORD}(?: is| was|:) (?P<v>[a-z]{{4,40}})(?=[.,!\n]|$| and\b)",
         needs="pass|pw", accept=lambda value: not STATES.fullmatch(value) and _filled(value)),
    Rule("secret",  # Further from its cue, a secret has to look like one.
         r"(?i)\b(?:password|passcode|api[ -]?key|secret|token|credentials|log ?in with)\b[^\n.?{}]{0,40}?(?<=[ /:])"
         r"(?P<v>(?=[^\s\d]{0,40}\d)(?=(?:[^\sa-z]{0,40}+[a-z]){2})[\w!@#$%^&*+]{8,100}+)(?![=(/:-]|\.\w)",
         needs="pass|key|secret|token|credentials|in with", accept=lambda value: "_" not in value),
    Rule("secret", rf"{PASSWORD} (?:is|was|to) [\"'`“](?P<v>[^\"'`”\n]{{3,100}}+)[\"'`”]", needs="pass|pw"),
    Rule("secret",
         r"(?i)\b(?:pin|puk|cv[vc]2?|otp|passcode|(?:security|verification|2fa|time|login|access|sms) code)"
         rf"(?: code| number)?(?: (?:you|i|they) [a-z]{{3,8}}(?: me)?)?{LINK}(?P<v>\d{{3,8}}){END}",
         needs="pin|puk|cv|otp|code"),
    Rule("secret", r"(?i)pass(?:word)?[=:] ?(?P<v>[a-z]{4}(?: [a-z]{4}){3})(?!.)", needs="pass"),  # An app password.
    Rule("secret", r"(?i)\b(?:login|credentials)(?: is| are|:) [^\s/]{2,64}+ ?/ ?(?P<v>\S{3,100}[^\s.,])",
         needs="login|credentials", accept=unusual),
    Rule("secret",  # The end of a host's name is no part of it, and a payment's id is no secret.
         r"(?<![\w+/-])(?!(?:pi|pm|ch|sub|txn)_\d[A-Za-z\d]{4,39}+\b(?!-))(?:(?<=\.)(?:[a-z]{2,20}+/){1,3})?"
         r"(?P<v>[\w+/-]{24,}+={0,2})",
         needs="0", accept=_random),
]  # fmt: skip
QUOTED = re.compile(r"""[^"'`\n]{1,2000}+(?=["'`])""")
# Straight after an equals sign, even an ordinary word is the password.
ASSIGNED = Rule("secret", r"[^\s\"'`&;,)<]{3,}+", accept=lambda value: _filled(value) and not CODE.match(value))
STATED = Rule(
    "secret",
    rf"{SCHEME}(?P<v>[^\s\"'`<]{{2,}}[^\s\"'`,;.)}}\]*<])",
    accept=lambda value: unusual(value) and not CODE.match(value),
)


def value_at(text: str, start: int, field: str) -> Iterator[TextSpan]:
    """The secret after a label such as `password:`."""
    before = text[start - 1]
    if before in "\"'`" and (quoted := QUOTED.match(text, start)):
        yield from (span.moved(start) for span in whole(quoted[0], field))
    else:
        yield from (ASSIGNED if before in "=>" else STATED).at(text, start, field)


def whole(text: str, field: str) -> Iterator[TextSpan]:
    """The value of a field that holds a secret."""
    phrase = re.search("pass|pw|cookie|answer|secret", field)
    value = re.sub(f"^{SCHEME}", "", text)
    if len(value) > 2 and _filled(value) and (phrase or (" " not in value and unusual(value))):
        yield TextSpan(len(text) - len(value), len(text), "secret", field)
