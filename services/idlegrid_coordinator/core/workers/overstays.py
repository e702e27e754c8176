"""A worker is left to time its own jobs and to say how many it has room for. A volunteer is not.

One that keeps a job too long, or takes more than a tab could run, loses all that it holds and is quarantined.
"""

from idlegrid_coordinator.core.jobs import losses
from idlegrid_coordinator.core.state.open_attempts import Session
from idlegrid_coordinator.core.state.partition import Loan, Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import authorship
from idlegrid_model import routes
from idlegrid_model.ids import GRID_PARTITION, job_id
from idlegrid_model.messages import Quarantine
from idlegrid_model.timing import STALE_AFTER
from idlegrid_model.volunteers import MOST_JOBS_IN_A_TAB, is_volunteer

_FOR_ITS_FILES = 600.0
_WITHOUT_TIMEOUT = 3600.0
_TIMES_PREDICTED = 10


def on_tick(partition: Partition) -> None:
    """Time counts only while the grid can hear the tab, so an outage is not held against it."""
    now, before, partition.loans = partition.now.monotonic, partition.loans, {}
    for session in [each for each in partition.sessions.values() if is_volunteer(each.at.worker)]:
        cause = "it took more jobs than a tab can run" if session.jobs_held() >= MOST_JOBS_IN_A_TAB else None
        for assignment in session.assignments.values():
            step = assignment.step
            for job, attempt in assignment.attempts.items():
                # Not by session or assignment, which a tab can have renewed.
                key = (session.at.worker, step.application.id, job, attempt)
                seconds, at = before.get(key, Loan(0.0, now))
                seconds += 0.0 if session.suspicion else min(now - at, STALE_AFTER)
                partition.loans[key] = Loan(seconds, now)
                if seconds > _FOR_ITS_FILES and seconds > _FOR_ITS_FILES + _allowed(partition, step, job):
                    cause = f"it kept job {job_id(step.application.id, job)} too long (a longer timeout allows more)"
        if cause is not None:
            _dismiss(partition, session, cause)


def _allowed(partition: Partition, step: StepRun, job: int) -> float:
    if timeout := step.template.timeout:
        return 2 * timeout
    return max(_WITHOUT_TIMEOUT, _TIMES_PREDICTED * step.prediction(partition.predictor, step.position(job)).at_most)


def _dismiss(partition: Partition, session: Session, cause: str) -> None:
    partition.send(routes.partition(GRID_PARTITION), Quarantine(session.at.worker, cause))
    for assignment in list(session.assignments.values()):
        for job, attempt in list(assignment.attempts.items()):
            if job in assignment.started or assignment.platform is None:
                losses.write_off(partition, assignment, job, f"{session.at.worker} was dismissed: {cause}")
                # Or its next inventory would get the attempt back.
                authorship.forget(partition, assignment.step.application, job, attempt)
            else:
                losses.take_back(partition, assignment, job)
