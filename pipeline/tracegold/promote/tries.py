"""How often the agent is asked: until its passes outnumber its misses by enough, or can no longer do so.

An unfixed agent that slips one time in ten, always in the same way, gets three ahead about once in 700 proofs.
"""

from typing import NamedTuple

LEAD_FOR_GOOD = 1  # The recorded answer has passed too.
LEAD_FOR_FIX = 3
MORE_FOR_WORD = 2  # A check on one word is the easiest to pass by chance.
LEAD_TO_REFUSE = 3  # Of misses over passes.
SLIPS = 3  # That a proof has room for.


class TryCount(NamedTuple):
    in_favour: int  # Tries that support the proof: passes of today's agent, or failures of the one of --before.
    tries: int
    needed_lead: int  # Of those tries over the others.
    limit: int | None  # From --tries.

    @property
    def lead(self) -> int:
        return self.in_favour - (self.tries - self.in_favour)

    @property
    def max_tries(self) -> int:
        return self.limit or self.needed_lead + 2 * SLIPS

    @property
    def _target(self) -> int:
        return min(self.needed_lead, self.max_tries)

    @property
    def is_proven(self) -> bool:
        return self.lead >= self._target

    @property
    def is_decided(self) -> bool:
        best_possible = self.lead + self.max_tries - self.tries
        return self.is_proven or self.lead <= -LEAD_TO_REFUSE or best_possible < self._target

    def __str__(self) -> str:
        return f"{self.in_favour} of {self.tries}"
