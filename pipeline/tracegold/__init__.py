"""Regression tests for AI agents, grown from Langfuse traces. `Project` is where Python callers start."""

from typing import TYPE_CHECKING

__all__ = ["Case", "CaseResult", "Problem", "Project", "Summary"]

if TYPE_CHECKING:
    from tracegold.api import Case, CaseResult, Problem, Project, Summary
else:

    def __getattr__(name):
        """Load the API on first use. Every command imports this package, and so does every start of pytest."""
        if name not in __all__:
            raise AttributeError(f"module 'tracegold' has no attribute {name!r}")
        from tracegold import api

        return getattr(api, name)

    def __dir__():
        return sorted([*globals(), *__all__])
