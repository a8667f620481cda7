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
    passes: int
    tries: int
    needed: int  # The lead of passes over misses that proves the case.
    limit: int | None  # From --tries.

    @property
    def lead(self) -> int:
        return self.passes - (self.tries - self.passes)

    @property
    def most(self) -> int:
        return self.limit or self.needed + 2 * SLIPS

    @property
    def is_proven(self) -> bool:
        return self.lead >= min(self.needed, self.most)

    @property
    def is_decided(self) -> bool:
        best_possible = self.lead + self.most - self.tries
        return self.is_proven or self.lead <= -LEAD_TO_REFUSE or best_possible < min(self.needed, self.most)

    def __str__(self) -> str:
        return f"{self.passes} of {self.tries}"
