"""What a calibration, an audit and a strict comparison find.

The fields are the keys that `--json` prints and that `judge_checks.detail` stores, so none may be renamed.
"""

from dataclasses import dataclass, field
from typing import Literal

from tracegold.history.judge_checks import CheckStatus
from tracegold.judge_checks.agreement import Rate

LADDER = "ladder"  # The name under which a calibration lists all the rungs together.
ProbeStatus = Literal["found", "incomplete", "too little", "clear"]


@dataclass(frozen=True)
class JudgeScore:
    """How well one rung, or the ladder, matches the labels."""

    name: str
    model: str
    agreed: int
    errors: int
    agreement: Rate
    true_pass: Rate | None
    true_fail: Rate | None
    kappa: float | None
    cost: float | None


@dataclass(frozen=True)
class LabelDisagreement:
    """A label that at least one judge did not match."""

    label: str
    criterion: str
    human: str
    weight: float
    verdicts: dict[str, str]  # By the name of each JudgeScore.
    reason: str

    @property
    def ladder_agrees(self) -> bool:
        return self.verdicts[LADDER] == self.human


@dataclass(frozen=True)
class Calibration:
    status: CheckStatus
    summary: str
    labels: int
    human_passes: int
    weighted: bool
    effective_labels: float
    judges: list[JudgeScore]  # Each rung, then the ladder.
    disagreements: list[LabelDisagreement]
    warnings: list[str]
    paid: float | None


@dataclass(frozen=True)
class ProbeHit:
    """An answer on which a probe showed the bias that it looks for."""

    run_id: str
    case_id: str
    attempt: int
    criterion: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    name: str = ""  # The audit fills it in from its table of probes.
    status: ProbeStatus
    summary: str
    tried: int = 0
    errors: int = 0
    hits: list[ProbeHit] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class BlindSpotResult(ProbeResult):
    saved: float | None  # Dollars that the ladder saved on these answers, against the strict judge alone.


@dataclass(frozen=True)
class RubricToRewrite:
    criterion: str
    cases: list[str]
    why: list[str]


@dataclass(frozen=True)
class Audit:
    status: CheckStatus
    summary: str
    probes: list[ProbeResult]
    rewrite: list[RubricToRewrite]
    paid: float | None
    stopped: str | None  # Why it could not finish, such as the spend cap.


@dataclass(frozen=True)
class ComparedVerdict:
    """What the ladder and the strict judge alone said of one answer, with the strict judge's reason."""

    run_id: str
    case_id: str
    attempt: int
    criterion: str
    ladder: str
    strict: str
    reason: str


@dataclass(frozen=True)
class StrictComparison:
    run_id: str
    model: str
    status: CheckStatus
    summary: str
    cases: int
    passed: dict[str, int]  # How many cases "ladder" and "strict" each pass.
    verdicts: int
    false_passes: int
    errors: int
    disagreements: list[ComparedVerdict]  # Those with an error are among them.
    paid: float | None


CheckReport = Calibration | Audit | StrictComparison
