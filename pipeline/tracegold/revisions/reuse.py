"""Gives a side of a comparison, as its first attempts, the answers that the history already has of its version."""

from datetime import UTC, datetime
from functools import cache

from tracegold.cases.checks import run_checks
from tracegold.history import evidence, runs, trials
from tracegold.history.db import transaction
from tracegold.history.runs import Run
from tracegold.history.trials import KnownAnswer
from tracegold.revisions.trial import VersionRun
from tracegold.secrets import MARK
from tracegold.util import clock


async def copy_known_answers(side: VersionRun, label: str) -> list[KnownAnswer]:
    """Copy answers into the run, to be graded as today's are. Returns where they came from.

    A variable of the shell may have chosen another model then. So where the answers name their model or versions, one
    case is asked now, and only the runs that reported the same are used.
    """
    run = side.run
    known = _known(side)
    reported = cache(lambda run_id: Run(run.db, run_id).reported())
    if any(reported(answer.run_id) for answers in known.values() for answer in answers):
        case = next((case for case in run.cases if case.id not in known), run.cases[0])
        await side.ask([[(case, 1)]], label)
    now = run.reported()
    taken = run.answered()
    used = []
    with transaction(run.db):
        for case in run.cases:
            free = [number for number in range(1, run.options.repeat + 1) if (case.id, number) not in taken]
            for source in known.get(case.id, []):
                if not free:
                    break
                answer = runs.as_answer(evidence.answer(run.db, source.run_id, case.id, source.attempt))
                is_whole = MARK not in answer.model_dump_json()  # Else a check could miss what was scrubbed.
                if is_whole and reported(source.run_id).items() <= now.items():
                    copy = answer.model_dump() | {"trace_id": None}
                    run.save_answer(case.id, free.pop(0), copy, run_checks(case, answer))
                    used.append(source)
    return used


def _known(side: VersionRun) -> dict[str, list[KnownAnswer]]:
    """The stored answers that the version gave since `.env` last changed.

    Cases with the user's own checks are left out, since such a check may read a backend.
    """
    version = side.version
    if version.is_dirty:
        return {}
    env_file = side.run.db.project.root / ".env"
    since = clock.stamp(datetime.fromtimestamp(env_file.stat().st_mtime, UTC)) if env_file.is_file() else ""
    hashes = {case.id: case.hash for case in side.run.cases if not case.checks}
    return trials.known_answers(side.run.db, version.commit, version.agent_hash, hashes, since)
