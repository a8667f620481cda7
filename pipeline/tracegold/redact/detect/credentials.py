"""Finds passwords, keys and tokens."""

import re
from collections.abc import Iterator

from tracegold.redact.detect.rules import END, LINK, PLACEHOLDER, Rule, unusual
from tracegold.redact.spelling import TextSpan

# How vendors begin their keys.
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
# Source code that fetches a secret, such as secrets[ or settings.password.
CODE = re.compile(r"[A-Za-z_.]{1,80}[(\[]|(?:self|os|settings|config|args)\.|(?:password|token|api_key|secret)$")
# Ids that model APIs give to calls and messages. They are random, but no secret.
API_ID = re.compile(r"(?:call|toolu|srvtoolu|msg|msgbatch|chatcmpl|req|resp|run|fc)[_-]")
WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
TOKEN_MARKS = re.compile(r"\d|=|[a-z][A-Z]\w?\w?[A-Z]")  # What a token has and a word lacks.
PASSPHRASE_FIELD = re.compile("pass|pw|cookie|answer|secret")  # Its value may be ordinary words.


def _is_filled(text: str) -> bool:
    """Whether a text is a real value, and no placeholder such as xxx or ${KEY}."""
    return not PLACEHOLDER.fullmatch(text[:200])


def _is_random(text: str) -> bool:
    """Whether letters of both cases and digits alternate as in a key, rather than as in a path or a class name."""
    text = text[:200]
    if not text.isascii() or API_ID.match(text):
        return False
    if not all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", r"\d")):
        return False
    return len(WORD_OR_NUMBER.findall(text)) > len(text) / 3.2


def _is_keylike(text: str) -> bool:
    """Whether a text is more than words and small numbers, which key-value-store-v2 is not."""
    parts = re.split(r"[-_./]", text[:200])
    return any(len(part) > 5 and unusual(part) for part in parts) or text.count("-") > 3


# The body of a PEM block.
PRIVATE_KEY = Rule(
    "secret",
    r"PRIVATE KEY(?: BLOCK)?-----\s*+"
    r"(?P<v>(?:[\w+/=:,]++|-(?!-)|\s++(?=[\w+/=:,-]{12}|\S++\s++-----))+)",
    needs="private key",
    accept=lambda value: len(value) > 15,
)
# A JSON Web Token.
JWT = Rule("secret", r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{4,}+(?:\.[\w-]++)*", needs="eyj")
# A key with a vendor's prefix.
VENDOR_KEY = Rule(
    "secret",
    rf"(?<![\w-])(?:{PREFIX})(?=[\w.-]{{0,60}}[\dA-Z]|[a-z]{{20}})[\w-]{{10,}}+(?:\.[\w-]{{8,}}+)*",
    needs="-|_|.|aiza|akia|asia|atatt|dapi",
    accept=_is_keylike,
)
# postgres://admin:hunter2@host
PASSWORD_IN_URL = Rule("secret", r"://[^\s:/@]{0,100}+:(?P<v>[^\s/]{1,200})@(?=[\w\[])", needs="://", accept=_is_filled)
# A Sentry DSN: https://KEY@host
KEY_IN_URL = Rule("secret", r"://(?P<v>[0-9a-f]{32})@", needs="://")
# The secret path of a Slack or Discord webhook.
WEBHOOK = Rule("secret", r"(?:hooks\.slack\.com/\w{1,20}|/api/webhooks)/(?P<v>[\w/-]{16,}+)", needs="hooks")
# Bearer a8Kd93jfLq2x
TOKEN_AFTER_CUE = Rule(
    "secret",
    r"(?i)\b(?:bearer|basic|token|key|secret) (?:is |was )?[\"'`]?(?P<v>[\w.~+/-]{10,}(?<!\.)=*+)",
    needs="bearer|basic|token|key|secret",
    accept=lambda value: TOKEN_MARKS.search(value[:200]) and _is_keylike(value),
)
# ?key=a8Kd93jfLq2x
KEY_IN_QUERY = Rule("secret", r"[?&](?:key|code|auth)=(?P<v>[\w-]{12,}+)", needs="key=|code=|auth=")
# A Telegram bot's token.
TELEGRAM_TOKEN = Rule("secret", r"(?<!\d)\d{8,10}:AA[\w-]{30,}+", needs=":aa")
# Twilio's and Mailchimp's keys.
HEX_KEY = Rule("secret", r"\b(?:(?:AC|SK)[0-9a-f]{32}|[0-9a-f]{32}-us\d\d?)\b", needs="ac|sk|-us")
# curl -u admin:hunter2
CURL_PASSWORD = Rule(
    "secret", r" (?:-u|--user) [\"']?[^\s:]{1,100}+:(?P<v>[^\s\"']{3,200}+)", needs=" -u | --user ", accept=_is_filled
)
# mysql -phunter2, --token a8Kd93jf
COMMAND_PASSWORD = Rule(
    "secret",
    r"(?:\b(?:mysql\w{0,5} [^\n]{0,100}?(?<= )-p|redis-cli [^\n]{0,100}?(?<= )-a |sshpass -p ?)"
    r"|--(?:password|token|api-key) )[\"']?(?P<v>[^\s\"'-][^\s\"']{2,200}+)",
    needs="mysql|redis-cli|sshpass|--",
    accept=unusual,
)
# The value of a Cookie or Set-Cookie header.
COOKIE = Rule(
    "secret", r"(?i)\b(?:set-)?cookie: ?(?P<v>[\w.-]{1,60}=[^\s;\"']++(?:; [\w.-]{1,60}=[^\s;\"']++)*)", needs="cookie:"
)
# my password for the portal is Hunter2!
PASSWORD_AFTER_CUE = Rule(
    "secret",
    rf"{PASSWORD}(?: (?:for|to|on)(?: [\w'@.-]{{1,40}}){{1,3}}?(?= is))?{LINK}(?<=[\s:=\"'`])"
    r"(?P<v>[^\s\"'`]{3,200}[^\s\"'`.,;:?)*])",
    needs="pass|pw|contrase|senha",
    accept=lambda value: unusual(value) and not CODE.match(value),
)
# my password is sunshine, but not: my password is wrong
WORD_AS_PASSWORD = Rule(
    "secret",
    rf"{PASSWORD}(?: is| was|:) (?P<v>[a-z]{{4,40}})(?=[.,!\n]|$| and\b)",
    needs="pass|pw",
    accept=lambda value: not STATES.fullmatch(value) and _is_filled(value),
)
# Further from its cue, a secret has to look like one: with a digit and lower-case letters.
SECRET_NEAR_CUE = Rule(
    "secret",
    r"(?i)\b(?:password|passcode|api[ -]?key|secret|token|credentials|log ?in with)\b[^\n.?{}]{0,40}?(?<=[ /:])"
    r"(?P<v>(?=[^\s\d]{0,40}\d)(?=(?:[^\sa-z]{0,40}+[a-z]){2})[\w!@#$%^&*+]{8,100}+)(?![=(/:-]|\.\w)",
    needs="pass|key|secret|token|credentials|in with",
    accept=lambda value: "_" not in value,
)
# the password is "correct horse battery"
QUOTED_PASSWORD = Rule(
    "secret", rf"{PASSWORD} (?:is|was|to) [\"'`“](?P<v>[^\"'`”\n]{{3,100}}+)[\"'`”]", needs="pass|pw"
)
# my PIN is 3941, verification code 829103
PIN = Rule(
    "secret",
    r"(?i)\b(?:pin|puk|cv[vc]2?|otp|passcode|(?:security|verification|2fa|time|login|access|sms"
    r"|door|gate|entry|alarm|buzzer|keypad|safe|(?:lock|key) ?(?:box|safe)|locker|lock) code)"
    rf"(?: code| number)?(?: (?:you|i|they) [a-z]{{3,8}}(?: me)?)?{LINK}(?P<v>\d{{3,8}}){END}",
    needs="pin|puk|cv|otp|code",
)
# password: abcd efgh ijkl mnop
APP_PASSWORD = Rule("secret", r"(?i)pass(?:word)?[=:] ?(?P<v>[a-z]{4}(?: [a-z]{4}){3})(?!.)", needs="pass")
# credentials: admin / hunter2
LOGIN_PAIR = Rule(
    "secret",
    r"(?i)\b(?:login|credentials)(?: is| are|:) [^\s/]{2,64}+ ?/ ?(?P<v>\S{3,100}[^\s.,])",
    needs="login|credentials",
    accept=unusual,
)
# Any long random string. The end of a host's name is no part of it, and a payment's id is no secret.
RANDOM_STRING = Rule(
    "secret",
    r"(?a)(?<![\w+/-])(?!(?:pi|pm|ch|sub|txn)_\d[A-Za-z\d]{4,39}+\b(?!-))(?:(?<=\.)(?:[a-z]{2,20}+/){1,3})?"
    r"(?P<v>[\w+/-]{24,}+={0,2})",
    needs="0",
    accept=_is_random,
)
RULES = [
    PRIVATE_KEY,
    JWT,
    VENDOR_KEY,
    PASSWORD_IN_URL,
    KEY_IN_URL,
    WEBHOOK,
    TOKEN_AFTER_CUE,
    KEY_IN_QUERY,
    TELEGRAM_TOKEN,
    HEX_KEY,
    CURL_PASSWORD,
    COMMAND_PASSWORD,
    COOKIE,
    PASSWORD_AFTER_CUE,
    WORD_AS_PASSWORD,
    SECRET_NEAR_CUE,
    QUOTED_PASSWORD,
    PIN,
    APP_PASSWORD,
    LOGIN_PAIR,
    RANDOM_STRING,
]

# The value after a label: in quotes, after an equals sign, or after a colon.
QUOTED = re.compile(r"""[^"'`\n]{1,2000}+(?=["'`])""")
# Straight after an equals sign, even an ordinary word is the password.
ASSIGNED = Rule("secret", r"[^\s\"'`&;,)<]{3,}+", accept=lambda value: _is_filled(value) and not CODE.match(value))
STATED = Rule(
    "secret",
    rf"{SCHEME}(?P<v>[^\s\"'`<]{{2,}}[^\s\"'`,;.)}}\]*<])",
    accept=lambda value: unusual(value) and not CODE.match(value),
)


def value_at(text: str, start: int, field: str) -> Iterator[TextSpan]:
    """Find the secret that begins at `start`, after a label such as `password:`."""
    before = text[start - 1]
    quoted = QUOTED.match(text, start) if before in "\"'`" else None
    if quoted:
        yield from (span.moved(start) for span in whole(quoted[0], field))
    elif before in "=>":
        yield from ASSIGNED.at(text, start, field)
    else:
        yield from STATED.at(text, start, field)


def whole(text: str, field: str) -> Iterator[TextSpan]:
    """Find the secret in a field that holds nothing else, leaving out a scheme such as Bearer."""
    value = re.sub(f"^{SCHEME}", "", text)
    if len(value) <= 2 or not _is_filled(value):
        return
    if PASSPHRASE_FIELD.search(field) or (" " not in value and unusual(value)):
        yield TextSpan(len(text) - len(value), len(text), "secret", field)
