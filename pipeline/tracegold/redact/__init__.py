"""Replace customers' data with stand-ins, and check that none is left."""

from tracegold.redact.fixtures import parse_replace
from tracegold.redact.redactor import Redactor, Replacement
from tracegold.redact.scan import Leak, leaks

__all__ = ["Leak", "Redactor", "Replacement", "leaks", "parse_replace"]
