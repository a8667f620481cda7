"""The words before and after a word that show it to be a person's name, or a thing's."""

import re

import regex

from tracegold.redact.detect.languages import pattern


def _ending(pattern: str) -> regex.Pattern[str]:
    """Compile a pattern that matches at the end of a text. Going backwards is several times quicker than a search."""
    return regex.compile(rf"(?:{pattern})\n?", regex.REVERSE | regex.IGNORECASE)


RELATIVES = (
    "wife|husband|son|daughter|mother|mom|mum|father|dad|brother|sister|friend|partner|colleague|boss|aunt|uncle|cousin"
    "|grand[a-z]{2,8}|child|kid|neighbou?r|roommate|fianc[eé]e?|[a-z]{3,4}friend|niece|nephew|spouse"
)
EMOTING = "(?:shout|yell|scream|smil|laugh|whisper|wav|argu|apologi[sz])(?:ed|ing)"
# After these, any word is a name unless it is plainly an ordinary one.
SURE_CUE = _ending(
    r"\b(?:(?:my|his|her|their|pets?|first|last|full|family|maiden|whose|\w+['’]s) name(?: is|['’]s| was)"
    rf"|name['’]s|(?:{pattern('titles')}|(?<!\d )ms)\.?|{pattern('introductions')})[ :*\"']{{1,4}}"
)
# After these, a name is the speaker's own, or that of the one who is spoken to.
OWN_NAME = _ending(
    rf"\b(?:{pattern('introductions', 'greetings')}|i['’]?m|i am|this is|name(?: is)?"
    r"|hi|hello|dear|thanks|regards)[\s,:*]{1,4}"
)
# After these, a word with a capital is one.
CUE = _ending(
    r"(?:\b(?:dear|hi|hello|hey|thanks|thank you|bye|sorry|welcome|morning|afternoon|evening"
    r"|i['’]?m|i am|this is|it['’]s|named?"
    r"|call(?:s|ed)? (?:me|him|her)|miss|said|says|asked|told|ask|tell|behalf of|attn|signed|by|c/o|remember me"
    rf"|(?:sp(?:eak|oke|oken|eaking)|talk(?:ed|ing)?|met|meeting) (?:to|with)|{RELATIVES}|patient|passenger|customer"
    rf"|call|contact|email|meet|invite|notify|remind|thank|phone|text|cc|(?:{EMOTING}|mad|angry|rude) (?:at|to|with)"
    r"|manager|landlord|tenant|teacher|student|lawyer|assistant|courier|technician|employee|owner|author|recipient"
    rf"|client|guest|doctor|nurse|agent|driver|{pattern('greetings')})(?: is)?[ ,:*]{{1,4}}"
    r"|\b(?:regards|sincerely|cheers|best|thanks|yours|truly|love),?\s{1,4}|[.!?] [-—–] ?)"
)
WEAK_CUE = _ending(r"\b(?:by|to|is|it['’]s|call|contact|email|phone|text|meet) ")  # Call Mum, Contact Sales.
# After these, a given name is one in lower case too.
CHAT_CUE = _ending(
    rf"\b(?:i['’]?m|i am|this is|it['’]?s|hi|hey|hello|thanks|thx|dear|named?|call me|ask|tell|{RELATIVES}"
    r"|guest|passenger|under|customer)(?: is)?[ ,:]{1,2}"
)
# Before these, a word with a capital is a name: Mark's order, Mark said.
CUE_AFTER = re.compile(
    r"(?:['’]s (?:account|order|email|phone|address|card|birthday|wife|husband)|, (?:can|could|please|who|you)"
    r"| (?:said|says|told|asked|wrote|called|here|speaking|lives|was born|and I|who|began|thinks|wants|was (?:an?|my)"
    r"|likes|loves|works (?:at|as|for)|grew up|died|married|replied|explained|agreed|ordered|paid|emailed|sent me"
    r"|is my|is an? \d\d|(?:from|in) (?:billing|accounting|sales|support|HR)|will (?:call|come|pick|join)"
    rf"|{EMOTING}|mentioned|promised|complained|phoned|texted|thought|felt|knew|believes|decided|wanted|visited|spoke))\b"
    r"| <\S{1,64}@|['’]s (?:mother|father|son|daughter|name|house|flight|ticket|booking|password|appointment)\b"
)
# A word that is spoken of as he or she, or that is spoken to: "Sorry about that, Mark."
PRONOUN_AFTER = re.compile(
    r"(?:['’]s)?,? [a-z ,'’]{0,60}?(?:\. (?:He|She|His|Her)|\b(?:he|she|his|her|him|himself|herself))\b"
)
SPOKEN_TO = _ending(r"\b(?:you|your|sorry|thanks|course|sure|problem|welcome|understand|help|day)\b[a-z '’]*, ")
# After a speaker's name in a transcript: "Mark: I need help".
SPEECH = re.compile(r": [^\n]{0,80}\b(?:I|you|[Mm]y|me|[Hh]i|[Hh]ello)\b")
# Words that mark a thing or a place, however much it sounds like a person.
THING_BEFORE = _ending(r"\b(?:the|an?|my|your|our|this|that|new|in|at|near|\d+x?) ")
TERM_BEFORE = re.compile(r"\b(?:[Tt]he|[Aa]n?|this|each|your) [A-Z][a-z]+ $")  # The Agent Card is no agent's name.
PLACE_STARTS = {"san", "santa", "santo", "sao", "são", "los", "las", "fort", "lake", "port", "saint", "st", "mount"}
INSTITUTION = re.compile(
    r" (?:International|Airport|University|College|Hospital|Memorial|County|School|Museum|Cathedral|Chapel|Palace)\b"
)
THING_AFTER = re.compile(
    r" (?:Inc|Ltd|LLC|GmbH|Corp|Corporation|Company|Group|Bank|Hotel|Hospital|University|College|School|County|City"
    r"|Airport|Airlines|Street|Avenue|Road|Pro|Max|Plus|Mini|Ultra|Edition|Series|Collection|Technologies|Systems"
    r"|Center|Clinic)\b"
)
PLACE_BEFORE = re.compile(r"\b(?:from|to|of|on) $")
MID_SENTENCE = re.compile("[a-z,] $")
