"""What a word is likely to be, from name lists and from how often English writes it with a capital.

given   family
  G       F      a name and little else (Priya, Kowalski)
  g       f      a name, but also a place, a brand or a word of another language (Austin, Dyson)
  m       n      a name, but mostly an everyday word (Will, Price)

w is an ordinary word, s a word that is never a name, P a proper noun that is nobody's name (Netflix), U unknown.
The file has one sorted line for each class. C there is a G so well known that it is a name in lower case too,
and L holds neighbouring words of a place's name (costa_rica).
"""

import gzip
import re
from bisect import bisect_left
from functools import cache, lru_cache
from pathlib import Path

from tracegold.redact.spelling import fold

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
TITLES = "mr mrs ms miss mx dr prof professor doctor sir madam madame herr frau mme mlle monsieur sr sra srta senor"
NEVER = f"""{TITLES} senora a about after again agent all also am an and any are as assistant at be because been before
but by bye can cheers could customer dear did do does email everyone for from good had has have he hello her here hey hi
him his how i if in into is it its just me my name no none not now null of oh ok okay on or our please regards she
sincerely so sorry support sure team than thank thanks that the their them then there these they this to today too true
false unknown up us user very was we were what when where which who why with would yeah yes you your jr phd md
monday tuesday wednesday thursday friday saturday sunday january february july september october november december
hola bonjour hallo ciao ola merci gracias danke grazie ich und je et visa mastercard paypal im ive btw pls thx
friend guest grüße grusse gruß gruss saludos cordialement montag freitag sonntag اسمي שמי नाम зовут"""
NAMESAKES = """alexa siri claude nike dyson bosch miele siemens philips dell garmin nikon bose mercedes porsche ferrari
tesla hilton marriott hyatt hertz avis chanel dior gucci prada zara levi jenkins kafka cassandra ruby django pascal
celsius kelvin watt braille cigna aetna humana pfizer zelle klarna maestro jira charlotte virginia georgia carolina
florence victoria dakota orlando sydney regina geneva washington vienna"""

FAMILY_NAME = re.compile(
    r"...(?:[oe]va?|sk[iya]|skaya|[cz]ki|[vs]ic|[oe]vich|wicz|czyk|enko|chuk|sson|sen|dottir|escu|oglu|poulos|akis"
    r"|shvili|dze|nen|mann|berg|stein|strom|qvist|zadeh|swamy|murthy|appa|moto|mura|yama|kawa|ovna)$|^o['’](?!clock)..."
)


OVERRIDES = (
    dict.fromkeys(NAMESAKES.split(), "g")
    | dict.fromkeys(["april", "may", "june", "august", "jan"], "m")
    | dict.fromkeys(NEVER.split(), "s")
)


@cache
def _words_by_class() -> dict[str, list[str]]:
    """The file's sorted lists. One dict of all their words would take four times as long to load."""
    lines = gzip.decompress(Path(__file__).with_name("lexicon.txt.gz").read_bytes()).decode().splitlines()
    return {line[0]: line[2:].split(" ") for line in lines}


@lru_cache(maxsize=2**14)
def _listed_class(folded: str) -> str | None:
    if folded in OVERRIDES:
        return OVERRIDES[folded]
    for kind, words in reversed(_words_by_class().items()):
        place = bisect_left(words, folded)
        if place < len(words) and words[place] == folded:
            return kind
    return None


@lru_cache(maxsize=2**14)
def word_class(word: str) -> str:
    kind = _listed_class(folded := fold(word)) or ("F" if FAMILY_NAME.search(folded[:40]) else "U")
    if not word.isascii():  # Văn is no van.
        kind = {"m": "g", "n": "f", "w": "n"}.get(kind, kind)
    return "G" if kind == "C" else kind


def common_given_name(word: str) -> bool:
    return _listed_class(fold(word)) == "C"


def in_a_place_name(left: str, right: str) -> bool:
    return bool(_listed_class(fold(f"{left}_{right}")))


def everyday(word: str) -> bool:
    return word_class(word) in "wsmn"
