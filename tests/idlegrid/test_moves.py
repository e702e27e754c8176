"""What `run` says of an attempt that was evicted or lost."""

from datetime import UTC, datetime

import pytest

from idlegrid.cli._work.relay import describe_move
from idlegrid_model.states import JobState, Outcome
from idlegrid_model.views import Attempt, CheckpointStatus, JobStatus

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def attempt(number, outcome, **keys):
    keys = {"worker": "pc", "started": NOW, "ended": NOW} | keys
    return Attempt(number=number, outcome=outcome and Outcome(outcome), **keys)


def told(state, *attempts, saved_by=None):
    saved = saved_by and CheckpointStatus(attempt=saved_by, size=1, time=NOW)
    names = {"id": "1_0", "name": "main", "step": "main", "index": 0, "params": {}, "command": []}
    job = JobStatus(**names, state=JobState(state), attempts=list(attempts), resumable=True, checkpoint=saved)
    return describe_move(job, attempts[0])


@pytest.mark.parametrize(
    ("state", "later", "saved_by", "sequel"),
    [
        ("queued", [], None, "; it starts over"),
        ("queued", [], 1, "; it resumes from its checkpoint"),
        ("running", [attempt(2, None)], None, "; it starts over"),
        ("running", [attempt(2, None)], 2, "; it runs again, from its checkpoint if it had one"),
        ("succeeded", [attempt(2, "succeeded", resumed_from=1)], None, "; it resumes from its checkpoint"),
        ("succeeded", [attempt(2, "succeeded")], None, "; it starts over"),
        ("held", [], 1, ""),
    ],
)
def test_it_says_how_the_job_goes_on(state, later, saved_by, sequel):
    assert told(state, attempt(1, "lost"), *later, saved_by=saved_by) == f"it was lost on pc{sequel}"


@pytest.mark.parametrize("first", [attempt(1, "failed"), attempt(1, None), attempt(1, "evicted", started=None)])
def test_it_says_nothing_of_other_attempts(first):
    assert told("queued", first) is None
