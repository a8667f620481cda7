"""Guesses from its name whether a tool only reads."""

import re

READING = """get lookup look find search list read fetch check query retrieve calculate calculator calc view show
    describe count estimate verify validate authenticate identify think thinking scratchpad"""
ALSO_ACTS = {"in", "out", "off", "or", "and", "then"}  # As in check_in, or get_or_create.


def only_reads(name: str) -> bool:
    """Whether a tool's name says that it changes nothing. Any other tool, as one in another language, may act."""
    own_name = re.split(r"__|[./:]", name)[-1]  # Without its server or module.
    first, *rest = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", own_name).lower()) or [""]
    if {first, "".join([first, *rest[:1]])} & {"signin", "login"}:
        return True
    return first in READING.split() and ALSO_ACTS.isdisjoint(rest)
