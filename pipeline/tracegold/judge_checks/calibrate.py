"""Each judge, and the whole ladder, against human verdicts."""

import random
from collections.abc import Sequence
from typing import Any

from tracegold.cases.grade import Verdict
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history.db import Database
from tracegold.history.judge_calls import job_for, list_cost, paid
from tracegold.judge_checks import agreement, status
from tracegold.judge_checks.labels import Label
from tracegold.project import Project
from tracegold.util.text import count
from tracegold.views import terminal

GATE = 0.9
SLACK = 1e-9  # For the rounding in a sum of weights.
FEWEST_LABELS = 30
WEAK_RATE, USELESS_RATE = 0.8, 0.5  # For the true-pass and the true-fail rate: a warning, and no certificate.
AT_A_TIME = 8  # Labels for each judge call in flight, between steps of the progress bar.


def sample(labels: Sequence[Label], size: int) -> list[Label]:
    """The same ones each time, so that two judges can be compared and the cache is of use."""
    return [labels[n] for n in sorted(random.Random(0).sample(range(len(labels)), min(size, len(labels))))]


async def calibrate(project: Project, db: Database, labels: Sequence[Label], options: JudgeOptions) -> dict[str, Any]:
    job, questions = job_for(db, "calibrate"), [label.question for label in labels]
    async with open_dispatcher(project, db, job, options) as dispatcher:
        columns: dict[str, list[list[Verdict]]] = {rung: [] for rung in dispatcher.judges}
        step = len(labels) if dispatcher.options.batch else dispatcher.concurrency * AT_A_TIME
        with terminal.progress("calibrating", len(labels) * len(columns)) as advance:
            for rung, ladders in columns.items():
                for start in range(0, len(labels), step):
                    ladders += await climb(dispatcher, questions[start : start + step], [rung])
                    advance(len(ladders) - start)
        columns["ladder"] = await climb(dispatcher, questions)  # Every reply that it needs is in the ledger by now.
    models = {rung: judge["model"] for rung, judge in dispatcher.identity.items()}
    models["ladder"] = " > ".join(models.values())
    judges = [{"name": name, "model": models[name], **_score(db, labels, columns[name])} for name in columns]
    ruling = _ruling(labels, judges[-1])
    detail = {
        **ruling,
        "labels": len(labels),
        "human_passes": sum(label.human == "pass" for label in labels),
        "weighted": len({label.weight for label in labels}) > 1,
        "effective_labels": agreement.effective_size([label.weight for label in labels]),
        "judges": judges,
        "disagreements": _disagreements(labels, columns),
        "warnings": [line for line in _weaknesses(judges[-1], WEAK_RATE) if line not in ruling["summary"]],
        "paid": paid(db, job),
    }
    status.record(db, "calibration", str(job), dispatcher.judge_hash, detail)
    return detail


def _score(db: Database, labels: Sequence[Label], ladders: list[list[Verdict]]) -> dict[str, Any]:
    marks = [
        agreement.Mark(label.human, ladder[-1].status, label.weight)
        for label, ladder in zip(labels, ladders, strict=True)
    ]
    return agreement.measure(marks) | {"cost": list_cost(db, (v.call_id for ladder in ladders for v in ladder))}


def _ruling(labels: Sequence[Label], ladder: dict[str, Any]) -> dict[str, str]:
    rate, weights = ladder["agreement"]["rate"], [label.weight for label in labels]
    found = f"the ladder agrees on {ladder['agreed']} of {count(len(labels), 'label')}"
    found += f" ({rate:.1%} by weight)" if len(set(weights)) > 1 else f" ({rate:.1%})"
    if ladder["errors"]:
        found += f", with {count(ladder['errors'], 'error')}"
    if rate < GATE - SLACK:
        return {"status": "fail", "summary": f"failed: {found}, and it takes {GATE:.0%}."}
    remedy = "Review more"
    if len(labels) < FEWEST_LABELS:
        lack = f"it takes at least {FEWEST_LABELS} labels"
    elif len({label.human for label in labels}) < 2:
        lack = f"every label is a {labels[0].human}, and it takes both kinds"
    elif 2 * max(weights) > sum(weights):
        lack = "one label outweighs all the others"
    elif blind := _weaknesses(ladder, USELESS_RATE):
        lack, remedy = blind[0], "Mend the rubrics or change the judge"
    else:
        return {"status": "pass", "summary": f"certified: {found}."}
    return {"status": "inconclusive", "summary": f"not certified: {found}, but {lack}. {remedy}."}


def _weaknesses(ladder: dict[str, Any], least: float) -> list[str]:
    """Where most answers pass, a judge that passes everything agrees nine times in ten."""
    return [
        f"of the answers that people {word}, the ladder {word} only {ladder[name]['rate']:.0%}"
        for name, word in (("true_pass", "passed"), ("true_fail", "failed"))
        if ladder[name] and ladder[name]["rate"] < least - SLACK
    ]


def _disagreements(labels: Sequence[Label], columns: dict[str, list[list[Verdict]]]) -> list[dict[str, Any]]:
    """The ladder's own first, then those of a single judge that the ladder made good."""
    found: list[dict[str, Any]] = []
    for number, label in enumerate(labels):
        last = {name: ladders[number][-1] for name, ladders in columns.items()}
        if wrong := [verdict for verdict in last.values() if verdict.status != label.human]:
            row = {"label": label.name, "criterion": label.question.criterion, "human": label.human}
            verdicts = {name: verdict.status for name, verdict in last.items()}
            found.append({**row, "weight": label.weight, "verdicts": verdicts, "reason": wrong[-1].reason})
    return sorted(found, key=lambda row: row["verdicts"]["ladder"] == row["human"])
