"""Which commit broke a case, from attempts that may slip. Pure: counts go in, and the next commit to ask comes out.

Each commit is a suspect, and so are "the good end fails too" and "the bad end passes". A suspect says which commits
are broken, and is weighed by how well that explains every attempt so far. No attempt rules one out.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import exp, log
from typing import Literal, NamedTuple

from tracegold import gate
from tracegold.gate import Fraction

Cause = Literal["commit", "outside", "not_broken", "undecided"]

SURE = 0.999
ENDS_FIRST = 0.03  # An end is asked until the chance that it was given wrongly is under this.
LEAST_AT_AN_END = 6  # Attempts, before it is said to have been given wrongly.
END_PRIOR = 0.2  # Of each such mistake. The commits share the rest.
LONGEST_RECORD = 20  # Attempts. A longer record counts as this many, or one slip would look like proof.
HALVED = 0.1  # The share of breaks that only halve a case.
NO_RECORD = Fraction(6, 6)  # A case that is being bisected used to pass.
MOST_ATTEMPTS = 120
STAY = 0.25  # A running agent is asked again while its commit is at least this far from known.


class SearchResult(NamedTuple):
    cause: Cause
    commits: list[str]  # Oldest first. There are several where skipped commits hide which one it is.
    chance: float


class _Suspects(NamedTuple):
    """Commits that no attempt so far tells apart."""

    members: int  # A bit for each commit.
    chance: float


class Search:
    def __init__(self, good: str, parents: Mapping[str, Sequence[str]], record: Fraction) -> None:
        """`parents` holds the commits after `good`, parents first, and ends with the bad one."""
        self.good = good
        self.commits = list(parents)
        self.bad = self.commits[-1] if parents else good
        self.seen: dict[str, Fraction] = {}
        self.skipped: list[str] = []
        record = record.plus(NO_RECORD)
        scale = min(LONGEST_RECORD / record.attempts, 1)
        self._record = Fraction(round(record.passes * scale), round(record.attempts * scale))
        self._holds = {good: 0}  # For each commit, a bit for itself and for each ancestor.
        for place, (commit, its_parents) in enumerate(parents.items()):
            self._holds[commit] = reduce(int.__or__, (self._holds.get(name, 0) for name in its_parents), 1 << place)

    @property
    def attempts(self) -> int:
        return sum(seen.attempts for seen in self.seen.values())

    def add(self, commit: str, *, passed: bool) -> None:
        self.seen[commit] = self.seen.get(commit, Fraction()).plus(Fraction(int(passed), 1))

    def skip(self, commit: str) -> None:
        self.skipped.append(commit)

    def holds(self, commit: str, other: str) -> bool:
        """Whether a commit is the other, or descends from it."""
        return self._holds[commit] & self._holds[other] == self._holds[other]

    def next_step(self, running: str | None = None) -> str | SearchResult:
        """The commit to ask next, or the finding. `running` is the commit whose agent is up."""
        not_broken, outside, groups = self._chances()
        ends = {name: self.seen.get(name, Fraction()).attempts for name in (self.bad, self.good)}
        # Where both ends pass now and then, no number of attempts says whether to call that broken.
        ends_are_alike = min(ends.values()) >= 2 * gate.MOST_ATTEMPTS and not_broken + outside > 1 - ENDS_FIRST
        if max(not_broken, outside) > SURE or ends_are_alike:
            end = self.good if outside > not_broken else self.bad
            if ends[end] < LEAST_AT_AN_END:
                return end
            return SearchResult("outside" if outside > not_broken else "not_broken", [], not_broken + outside)
        best = max(groups, key=lambda group: group.chance, default=_Suspects(0, 0))
        open_commits = [commit for commit in self.commits if commit not in self.skipped]
        is_found = best.chance > SURE and all(
            self._holds[commit] & best.members in (0, best.members) for commit in open_commits
        )
        if is_found or self.attempts >= MOST_ATTEMPTS:
            members = [commit for place, commit in enumerate(self.commits) if best.members >> place & 1]
            unasked = [commit for commit in members if commit not in self.seen and commit not in self.skipped]
            if is_found and unasked:  # Its own answer is the evidence.
                return unasked[0]
            return SearchResult("commit" if is_found else "undecided", members, best.chance)
        if not_broken + outside > ENDS_FIRST and max(ends.values()) >= gate.MOST_ATTEMPTS:
            return min(ends, key=lambda name: ends[name] // gate.MOST_ATTEMPTS)
        if not_broken > ENDS_FIRST:
            return self.bad
        if outside > ENDS_FIRST:
            return self.good

        def doubt(commit: str) -> float:
            """The chance that the likelier of broken and sound is wrong for this commit. Asking at 0.5 says most."""
            held = self._holds[commit]
            shares = (each.chance * (each.members & held).bit_count() / each.members.bit_count() for each in groups)
            broken = outside + sum(shares)
            return min(broken, 1 - broken)

        if running and running not in self.skipped and doubt(running) > STAY:
            chosen = running
        else:
            chosen = max([self.good, *open_commits], key=doubt)
        # A commit that passes now and then can be placed only once it is known how often each end passes.
        if self.seen.get(chosen, Fraction()).attempts >= gate.MOST_ATTEMPTS:
            return next((end for end in ends if ends[end] < gate.MOST_ATTEMPTS), chosen)
        return chosen

    def _chances(self) -> tuple[float, float, list[_Suspects]]:
        """The chances that nothing is broken, that all is, and that each group of commits holds the cause."""
        groups = [(1 << len(self.commits)) - 1] if self.commits else []
        for commit in self.seen:
            held = self._holds[commit]
            groups = [part for group in groups for part in (group & held, group & ~held) if part]
        weights = [log(END_PRIOR) + self._fit([]), log(END_PRIOR) + self._fit(list(self.seen))]
        for group in groups:
            prior = (1 - 2 * END_PRIOR) * group.bit_count() / len(self.commits)
            weights.append(log(prior) + self._fit([commit for commit in self.seen if self._holds[commit] & group]))
        scaled = [exp(weight - max(weights)) for weight in weights]
        not_broken, outside, *chances = (weight / sum(scaled) for weight in scaled)
        return not_broken, outside, list(map(_Suspects, groups, chances))

    def _fit(self, broken: list[str]) -> float:
        """The log likelihood of the attempts, if these commits are broken and the others pass as the record says."""
        everywhere = reduce(Fraction.plus, self.seen.values(), Fraction())
        after = reduce(Fraction.plus, (self.seen[commit] for commit in broken), Fraction())
        broke = exp(gate.log_likelihood(Fraction(after.misses, after.attempts), Fraction()))  # A new case, mirrored.
        halved = exp(gate.log_likelihood(after, self._record, 0.5))
        return gate.log_likelihood(everywhere.minus(after), self._record) + log((1 - HALVED) * broke + HALVED * halved)
