import pytest

from tracegold.history import db, judge_calls
from tracegold.history.judge_calls import BatchRow, JobId
from tracegold.project import Project

RUN = "2026-03-01T02:00:00Z"
TIME = "2026-03-02T09:30:00.250Z"


@pytest.mark.parametrize(
    ("stored", "job"),
    [
        (RUN, JobId(run_id=RUN)),
        (f"audit {TIME}", JobId("audit", None, TIME)),
        (f"strict {RUN} {TIME}", JobId("strict", RUN, TIME)),
    ],
)
def test_a_job_is_read_and_written_as_stored(stored, job):
    assert (JobId.parse(stored), str(job)) == (job, stored)


def test_a_command_goes_on_with_its_own_pending_job_only(tmp_path):
    pending = JobId("strict", RUN, TIME)
    with db.connect(Project(tmp_path, {}), create=True) as history:
        judge_calls.add_batch(history, BatchRow("token", str(pending), None, TIME, 1, "{}", "{}"))
        assert judge_calls.job_for(history, "strict", RUN) == pending
        assert judge_calls.job_for(history, "strict", f"{RUN}-2").started_at != TIME
        assert judge_calls.job_for(history, "audit").started_at != TIME
        judge_calls.mark_collected(history, "token", "batch")
        assert judge_calls.job_for(history, "strict", RUN) != pending
