"""Finds a value that a customer gives with no cue, because the cue was in the agent's question."""

import re

from tracegold.redact.detect.dates import DATE
from tracegold.redact.detect.rules import END, START, Rule

# What the conversation has asked for. In lower case, and with no \b in front: either is ten times slower.
TOPICS = {
    "birth_date": re.compile(r"birth|dob\b(?<!\wdob)"),
    "postcode": re.compile(r"zip\b(?<!\wzip)|post(?:al )?code"),
    "id": re.compile(r"(?:order|account|booking|customer|member|tracking|phone|policy) (?:number|id)\b"),
}

# Any date before 2010.
DATE_OF_BIRTH = Rule(
    "birth_date", DATE.pattern, needs="0000", accept=lambda value: re.search(r"\b(?:19\d\d|200\d)\b", value)
)
# Five digits in a short message.
ZIP_CODE = Rule("postcode", rf"\A.{{0,150}}?{START}(?P<v>\d{{5}})(?<!000){END}(?!.{{150}})", needs="00000")
# A long number in a very short message that speaks of no product or error before it.
NUMBER = Rule(
    "id",
    rf"\A(?!.{{80}})(?:(?!item|product|sku|error).)*?{START}(?P<v>[A-Za-z]{{0,3}}-?\d{{5,20}}+)(?<!000){END}",
    needs="00000",
)
# Each applies once the topic of its kind has come up.
RULES = [DATE_OF_BIRTH, ZIP_CODE, NUMBER]
