"""Replace customers' data with stand-ins, and check that none is left."""

from tracegold.redact.check import Leak, leaks
from tracegold.redact.fixtures import parse_replace
from tracegold.redact.redactor import Redactor, Replacement

__all__ = ["Leak", "Redactor", "Replacement", "leaks", "parse_replace"]
