"""The invariants of checkpoints and suspension."""

import msgspec

from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase, Tally
from idlegrid_model.ids import checkpoint_holder, job_id
from idlegrid_model.states import Action
from idlegrid_model.storage import Unpin

KEEPS_PROGRESS = "a job keeps its latest checkpoint"
PINNED = "a checkpoint is pinned for as long as it is kept"
RELEASED = "a job that is over keeps no checkpoint"
SHOWS_SUSPENSION = "a job is suspended as its worker last said"

_NONE = (0, 0)


class ProgressReferee:
    def __init__(self, referee, world):
        self._referee, self._require, self._seen = referee, referee.require, world.seen
        self._pinned = {}
        self._saved = set()
        self._when_assigned = {}

    def on_pin(self, pin):
        self._pinned.setdefault(pin.holder, set()).update(pin.hashes)

    def on_unpin(self, body):
        kept = {
            checkpoint_holder(id, job, *each.checkpoint.order)
            for id, application in self._referee.stored.applications.items()
            for job, each in application.checkpoints.items()
        }
        for holder in msgspec.json.decode(body, type=Unpin).holders:
            self._seen["released checkpoint"] += 1
            self._require(holder not in kept, PINNED, f"{holder} is released")
            self._pinned.pop(holder, None)

    def on_saved(self, key, checkpoint):
        self._saved.add((key.application, key.job, checkpoint.files[0]))

    def on_stored(self, before, application):
        id = application.id
        self._seen["suspended job"] += application.counts[Phase.SUSPENDED]
        for job in before.checkpoints if before else ():
            went_back = _order(application, job) < _order(before, job) and self._must_keep(application, job)
            self._require(not went_back, KEEPS_PROGRESS, f"{job_id(id, job)} goes back from {_order(before, job)}")
        for job, kept in application.checkpoints.items():
            holder = checkpoint_holder(id, job, *kept.checkpoint.order)
            hashes = {file.sha256 for file in kept.checkpoint.files}
            self._require(hashes <= self._pinned.get(holder, set()), PINNED, f"{holder} is stored without")
            is_over = _phase(application, job) is Phase.SUCCEEDED or application.is_deleted(job)
            self._require(not is_over, RELEASED, f"{holder} stays")
        for (job, attempt), assignment in application.open_attempts.items():
            if before and (job, attempt) not in before.open_attempts:
                self._when_assigned.setdefault((id, job, assignment.sequence), _order(before, job))

    def on_task(self, assignment, task):
        id, checkpoint = assignment.application, task.checkpoint
        order, least = (
            checkpoint.order if checkpoint else _NONE,
            self._when_assigned.get((id, task.job, assignment.id.sequence), _NONE),
        )
        if self._must_keep(self._referee.stored.applications[id], task.job):
            self._require(order >= least, KEEPS_PROGRESS, f"{job_id(id, task.job)} gets {order}; kept was {least}")
        if checkpoint:
            self._seen["resumed attempt"] += 1
            self._seen["moved process image"] += checkpoint.platform is not None
            is_own = (id, task.job, checkpoint.files[0]) in self._saved
            self._require(is_own, KEEPS_PROGRESS, f"{job_id(id, task.job)} gets a checkpoint that it never saved")

    def on_acknowledged(self, report):
        """The worker now stops repeating it."""
        for progress in report.progress:
            if application := self._referee.stored.applications.get(progress.application):
                for started in (each for each in progress.started if each.standing):
                    self._check_kept(application, started.job, started.standing.checkpoint)
                    self._check_standing(application, progress, started)
                for ended in progress.ended:
                    self._check_kept(application, ended.job, ended.checkpoint)

    def _check_kept(self, application, job, checkpoint):
        if checkpoint and self._must_keep(application, job):
            step = application.step_of(job)
            counts = step.jobs.tally(step.position(job), Tally.RETIRED) < checkpoint.attempt
            is_kept = _order(application, job) >= checkpoint.order or not counts
            self._require(is_kept, KEEPS_PROGRESS, f"{job_id(application.id, job)} lacks {checkpoint.order}")

    def _check_standing(self, application, progress, started):
        job, told = started.job, started.standing
        assignment = application.open_attempts.get((job, started.attempt))
        if (
            assignment
            and assignment.sequence == progress.assignment.sequence
            and assignment.step.is_current(job, started.attempt)
        ):
            known = standings.of(assignment.step, job, started.attempt)
            is_older = known and known.version > told.version
            shown = _phase(application, job) is (Phase.SUSPENDED if told.suspended else Phase.RUNNING)
            shown |= _phase(application, job) is Phase.RUNNING and len(assignment.step.live_attempts(job)) > 1
            self._require(is_older or shown, SHOWS_SUSPENSION, f"{job_id(application.id, job)} does not show {told}")

    def _must_keep(self, application, job):
        is_retried = self._referee.was_asked(application.id, Action.RETRY)
        return _phase(application, job) in UNFINISHED and not is_retried and not application.is_deleted(job)


def _order(application, job):
    return kept.checkpoint.order if (kept := application.checkpoints.get(job)) else _NONE


def _phase(application, job):
    step = application.step_of(job)
    return step.jobs.phase(step.position(job))
