"""Tools' names: matching them, and guessing whether a tool only reads or an argument is free text."""

import re
from fnmatch import fnmatchcase

READING = """get lookup look find search list read fetch check query retrieve calculate calculator calc view show
    describe count estimate verify validate authenticate identify think thinking scratchpad"""
ALSO_ACTS = {"in", "out", "off", "or", "and", "then"}  # As in check_in, or get_or_create.
FREE_TEXT = "q query question reason summary message note notes memo comment description thought"


def is_named(tool: str, *names: str) -> bool:
    """Whether a tool has one of these names, which may be globs."""
    return any(tool == name or fnmatchcase(tool, name) for name in names)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) or [""]


def is_free_text(argument: str) -> bool:
    return _words(argument)[-1] in FREE_TEXT.split()


def only_reads(name: str) -> bool:
    """Whether a tool's name says that it changes nothing. Any other tool, as one in another language, may act."""
    own_name = re.split(r"__|[./:]", name)[-1]  # Without its server or module.
    first, *rest = _words(own_name)
    if {first, "".join([first, *rest[:1]])} & {"signin", "login"}:
        return True
    return first in READING.split() and ALSO_ACTS.isdisjoint(rest)
