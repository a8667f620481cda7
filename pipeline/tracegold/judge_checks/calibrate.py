"""Score each judge, and the whole ladder, against human verdicts."""

import random
from collections.abc import Sequence
from pathlib import Path

from tracegold.cases.grade import Verdict
from tracegold.errors import Problem
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history.db import Database
from tracegold.history.judge_calls import job_for, list_cost, paid
from tracegold.history.judge_checks import CheckStatus
from tracegold.judge_checks import agreement, status
from tracegold.judge_checks.labels import Label, gather
from tracegold.judge_checks.reports import LADDER, Calibration, JudgeScore, LabelDisagreement
from tracegold.project import Project
from tracegold.util import events
from tracegold.util.text import count

GATE = 0.9
SLACK = 1e-9  # For the rounding in a sum of weights.
FEWEST_LABELS = 30
WEAK_RATE = 0.8  # A true-pass or true-fail rate below this gets a warning,
USELESS_RATE = 0.5  # and one below this no certificate.
AT_A_TIME = 8  # Labels for each judge call in flight, between steps of the progress bar.

Ladders = list[list[Verdict]]  # For each label, the verdicts of the rungs that were asked.


async def calibrate(
    project: Project, db: Database, options: JudgeOptions, path: Path | None = None, sample: int | None = None
) -> Calibration:
    """Calibrate on the reviews and a labels file, or on a sample of them, and store the report."""
    labels = gather(project, db, path)
    if not labels:
        raise Problem("no labels to calibrate on. Give some with `tracegold review`, or pass --labels FILE.")
    if sample:
        labels = _sample(labels, sample)
    job = job_for(db, "calibrate")
    async with open_dispatcher(project, db, job, options) as dispatcher:
        by_judge = await _ask_each_judge(dispatcher, labels)
    models = {rung: judge["model"] for rung, judge in dispatcher.identity.items()}
    models[LADDER] = " > ".join(models.values())
    scores = [_score(db, name, models[name], labels, ladders) for name, ladders in by_judge.items()]
    ladder = scores[-1]
    outcome, summary, reported = _certify(labels, ladder)
    weights = [label.weight for label in labels]
    calibration = Calibration(
        status=outcome,
        summary=summary,
        labels=len(labels),
        human_passes=sum(label.human == "pass" for label in labels),
        weighted=len(set(weights)) > 1,
        effective_labels=agreement.effective_size(weights),
        judges=scores,
        disagreements=_disagreements(labels, by_judge),
        warnings=[weakness for weakness in _weaknesses(ladder, WEAK_RATE) if weakness != reported],
        paid=paid(db, job),
    )
    status.save(db, "calibration", job, dispatcher.judge_hash, calibration)
    return calibration


def _sample(labels: Sequence[Label], size: int) -> list[Label]:
    """Draw the same labels each time, so that two judges can be compared and the cache is of use."""
    chosen = random.Random(0).sample(range(len(labels)), min(size, len(labels)))
    return [labels[number] for number in sorted(chosen)]


async def _ask_each_judge(dispatcher: Dispatcher, labels: Sequence[Label]) -> dict[str, Ladders]:
    """Put every label's question to each rung alone, and then to the ladder."""
    questions = [label.question for label in labels]
    by_judge: dict[str, Ladders] = {rung: [] for rung in dispatcher.judges}
    step = len(labels) if dispatcher.options.batch else dispatcher.concurrency * AT_A_TIME
    with events.progress("calibrating", len(labels) * len(by_judge)) as advance:
        for rung, ladders in by_judge.items():
            for start in range(0, len(labels), step):
                ladders += await climb(dispatcher, questions[start : start + step], [rung])
                advance(len(ladders) - start)
    by_judge[LADDER] = await climb(dispatcher, questions)  # Every reply that it needs is cached by now.
    return by_judge


def _score(db: Database, name: str, model: str, labels: Sequence[Label], ladders: Ladders) -> JudgeScore:
    pairs = [
        agreement.VerdictPair(label.human, ladder[-1].status, label.weight)
        for label, ladder in zip(labels, ladders, strict=True)
    ]
    cost = list_cost(db, (verdict.call_id for ladder in ladders for verdict in ladder))
    return JudgeScore(name, model, *agreement.measure(pairs), cost)


def _certify(labels: Sequence[Label], ladder: JudgeScore) -> tuple[CheckStatus, str, str | None]:
    """Decide whether the ladder is certified. Returns the status, its summary, and what was lacking, if anything."""
    rate = ladder.agreement.rate
    weights = [label.weight for label in labels]
    found = f"the ladder agrees on {ladder.agreed} of {count(len(labels), 'label')}"
    found += f" ({rate:.1%} by weight)" if len(set(weights)) > 1 else f" ({rate:.1%})"
    if ladder.errors:
        found += f", with {count(ladder.errors, 'error')}"
    if rate < GATE - SLACK:
        return "fail", f"failed: {found}, and it takes {GATE:.0%}.", None
    remedy = "Review more"
    if len(labels) < FEWEST_LABELS:
        lack = f"it takes at least {FEWEST_LABELS} labels"
    elif len({label.human for label in labels}) < 2:
        lack = f"every label is a {labels[0].human}, and it takes both kinds"
    elif 2 * max(weights) > sum(weights):
        lack = "one label outweighs all the others"
    elif weaknesses := _weaknesses(ladder, USELESS_RATE):
        lack = weaknesses[0]
        remedy = "Fix the rubrics or change the judge"
    else:
        return "pass", f"certified: {found}.", None
    return "inconclusive", f"not certified: {found}, but {lack}. {remedy}.", lack


def _weaknesses(ladder: JudgeScore, least: float) -> list[str]:
    """Describe each of the true-pass and true-fail rates that is below `least`.

    Agreement alone hides them: where most answers pass, a judge that passes everything agrees nine times in ten.
    """
    return [
        f"of the answers that people {word}, the ladder {word} only {found.rate:.0%}"
        for found, word in ((ladder.true_pass, "passed"), (ladder.true_fail, "failed"))
        if found and found.rate < least - SLACK
    ]


def _disagreements(labels: Sequence[Label], by_judge: dict[str, Ladders]) -> list[LabelDisagreement]:
    """List the labels that any judge got wrong, with those that the whole ladder got wrong first."""
    found = []
    for number, label in enumerate(labels):
        final = {name: ladders[number][-1] for name, ladders in by_judge.items()}
        wrong = [verdict for verdict in final.values() if verdict.status != label.human]
        if wrong:
            disagreement = LabelDisagreement(
                label=label.name,
                criterion=label.question.criterion,
                human=label.human,
                weight=label.weight,
                verdicts={name: verdict.status for name, verdict in final.items()},
                reason=wrong[-1].reason,
            )
            found.append(disagreement)
    return sorted(found, key=lambda disagreement: disagreement.ladder_agrees)
