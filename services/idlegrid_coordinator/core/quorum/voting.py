"""Casting votes, and what follows for files and for machines when a poll ends."""

from collections.abc import Callable

from idlegrid_coordinator.core.quorum.dissent import Dissent
from idlegrid_coordinator.core.quorum.polls import Polls, Vote, answer_of
from idlegrid_coordinator.core.state.job_table import ON_WORKER, UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model import routes
from idlegrid_model.files import File
from idlegrid_model.ids import GRID_PARTITION, job_id
from idlegrid_model.messages import Outvoted
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.timing import FLAGGED_FOR
from idlegrid_model.views import Attempt
from idlegrid_model.volunteers import is_volunteer

_BETWEEN_FLAGS = 60.0


def cast(polls: Polls, position: int, attempt: Attempt) -> int:
    """Returns how many machines have now given its answer; 0 if it has none, or its machine has voted already."""
    has_answer = attempt.outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
    if not has_answer or any(vote.worker == attempt.worker for vote in polls.votes(position)):
        return 0
    attempt.vote = answer_of(attempt)
    # Their order is no part of the answer, so it must not be one machine's to choose.
    attempt.outputs = sorted(attempt.outputs, key=lambda file: file.path)
    streams = tuple(stream.sha256 for stream in (attempt.stdout, attempt.stderr) if stream and stream.sha256)
    polls.cast(position, Vote(attempt.number, attempt.worker, attempt.vote, streams))
    return sum(vote.answer == attempt.vote for vote in polls.votes(position))


def on_agreement(partition: Partition, step: StepRun, job: int, votes: list[Vote], attempt: Attempt) -> None:
    """The attempt's vote has made the quorum."""
    winners = [vote for vote in votes if vote.answer == attempt.vote]
    has_succeeded = attempt.outcome is Outcome.SUCCEEDED
    if len(winners) < len(votes):
        _blame(partition, step, job, winners, [vote for vote in votes if vote not in winners], has_succeeded)
    # Only a success is final. Any other job may yet be given the very files that a late message would release.
    if has_succeeded and not step.spec.always and step.jobs.tally(step.position(job), Tally.ATTEMPTS) > len(winners):
        kept = [*attempt.stored_hashes(), *(stream for vote in winners for stream in vote.streams)]
        partition.pending.pruned.setdefault(step.application, {})[job] = sorted(set(kept))


def on_new_inputs(partition: Partition, step: StepRun, is_new: Callable[[File], bool]) -> None:
    """Answers to other inputs must not be compared, so the jobs that have begun with the old ones start afresh."""
    if (polls := step.polls) is None:
        return
    jobs, are_shared = step.jobs, any(map(is_new, (*step.shared_files(), *step.spec.unpack)))
    for position in jobs.tallied(jobs.everything, UNFINISHED):
        if are_shared or any(map(is_new, step.inputs.own_files(position))):
            polls.close(position)
            jobs.set_tally(position, Tally.RETIRED, jobs.tally(position, Tally.ATTEMPTS))
            jobs.set_tally(position, Tally.WRITTEN_OFF, 0)
            if jobs.phase(position) in ON_WORKER:
                jobs.set_phase(position, Phase.QUEUED)
    partition.touch(step)


def on_tick(partition: Partition) -> None:
    """The evidence lapses with the last of the flags that came of it."""
    now = partition.now.monotonic
    for user, each in list(partition.dissent.items()):
        each.setbacks = {worker: until for worker, until in each.setbacks.items() if until > now}
        if not each.setbacks and all(at <= now - FLAGGED_FOR for at in each.flagged.values()):
            del partition.dissent[user]


def _blame(
    partition: Partition, step: StepRun, job: int, winners: list[Vote], losers: list[Vote], has_succeeded: bool
) -> None:
    """It is no sign of a bad machine to be slow, or to fare better than those that failed."""
    if all(is_volunteer(vote.worker) for vote in winners):
        # Strangers' word alone counts for nothing against an enrolled machine.
        losers = [vote for vote in losers if is_volunteer(vote.worker)]
    application, now = step.application, partition.now.monotonic
    dissent = partition.dissent.setdefault(application.owner, Dissent())
    wrong = [vote.worker for vote in losers if has_succeeded and vote.answer != Reason.TIMEOUT]
    convicted = dissent.weigh(step.likeness.command, [vote.worker for vote in winners], wrong) if wrong else []
    for worker in (vote.worker for vote in losers):
        if worker in convicted or worker not in dissent.flagged or now - dissent.flagged[worker] > _BETWEEN_FLAGS:
            dissent.flagged[worker] = now
            message = Outvoted(worker, application.owner, job_id(application.id, job), again=worker in convicted)
            partition.send(routes.partition(GRID_PARTITION), message)
