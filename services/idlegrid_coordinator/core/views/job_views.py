"""Jobs as users see them. What is in memory is copied at one instant; the past attempts are added afterwards."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from idlegrid_coordinator.core.htcondor import job_policies, nodes
from idlegrid_coordinator.core.htcondor.event_logs import event_log_of
from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.mpi.spans import hosts_of
from idlegrid_coordinator.core.predictions import stragglers
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import PastAttempt, history_page
from idlegrid_coordinator.core.state.job_table import PHASES, RUNNABLE, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import LastStanding
from idlegrid_coordinator.core.state.selection import cluster_named, select, steps_named
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.views import vote_views
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.errors import InvalidError, NotFoundError
from idlegrid_model.ids import Target, job_id
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.requests import ListJobs
from idlegrid_model.states import JobState, Outcome, Reason
from idlegrid_model.sweeps import placeholder_values
from idlegrid_model.views import Attempt, CheckpointStatus, JobPage, JobStatus

# Keeps the cost of a page bounded when its jobs lie far apart.
_MOST_HISTORY_PAGES = 16


@dataclass
class Draft:
    page: JobPage = field(default_factory=lambda: JobPage([]))
    attempted: dict[int, JobStatus] = field(default_factory=dict)
    """The jobs that may have past attempts, by number."""

    polls: dict[int, list[int]] = field(default_factory=dict)
    """By job, the attempts that have voted in its open poll."""

    history_pages: set[int] = field(default_factory=set)
    size: int = 0
    """About how many bytes its commands take."""

    brief: bool = False


def draft_page(application: Application, request: ListJobs) -> Draft:
    draft = Draft(JobPage([], total=_total(application, request)), brief=request.brief)
    for step, position in _listed(application, request):
        is_costly = len(draft.history_pages) == _MOST_HISTORY_PAGES or draft.size > BATCH_BYTES
        if is_costly or len(draft.page.jobs) == request.limit:
            draft.page.next_cursor = id_of(step, position)
            break
        _add(draft, step, position)
    return draft


def only_job(application: Application, target: Target) -> tuple[StepRun, int]:
    selection = [(step, span) for step, span in select(application, target) if span]
    if target.index is None and (cluster := cluster_named(application, target.step or "")) is not None:
        selection = [(step, step.jobs.everything) for step in cluster.steps.values()]
    elif target.step in application.steps and (node := application.steps[target.step].node) and len(node.step.jobs):
        selection = [(node.step, range(1))]
    if not selection:
        raise NotFoundError(f"there is no job {target}: its loop or node has gone on without it")
    step, span = selection[0]
    if target.is_application:
        raise InvalidError(f"{target} is an application; its first job is {id_of(step, 0)}")
    if (count := sum(len(span) for _, span in selection)) > 1:
        raise InvalidError(f"{target} is {count} jobs; name one, such as {application.id}:{step.job_name(0)}")
    return step, span[0]


def draft_job(application: Application, target: Target) -> Draft:
    draft = Draft()
    _add(draft, *only_job(application, target))
    return draft


def complete(draft: Draft, history: Iterable[PastAttempt]) -> JobPage:
    """`history` is in the order of writing. An attempt that was written off may be there again, with its result."""
    past: defaultdict[int, dict[int, PastAttempt]] = defaultdict(dict)
    for each in history:
        if each.job in draft.attempted:
            earlier = past[each.job].get(each.attempt.number)
            if earlier is None or not earlier.accepted:
                past[each.job][each.attempt.number] = each
    for number, job in draft.attempted.items():
        _add_past(job, past[number])
        if job.quorum > 1:
            _add_votes(job, past[number], draft.polls.get(number, []))
        if draft.brief:
            _abridge(job)
    return _cut_to_size(draft.page)


def _abridge(job: JobStatus) -> None:
    job.result = None
    job.attempts = [
        replace(attempt, stdout=None, stderr=None, outputs=[], removed=[], result=None) for attempt in job.attempts
    ]


def _cut_to_size(page: JobPage) -> JobPage:
    size = 0
    for count, job in enumerate(page.jobs):
        if size > BATCH_BYTES:
            return JobPage(page.jobs[:count], job.id, page.total)
        size += sum(attempt.approximate_bytes() for attempt in job.attempts)
    return page


def _phases_wanted(request: ListJobs) -> list[Phase]:
    return [phase for phase in PHASES if request.state in (None, phase.state)]


def _total(application: Application, request: ListJobs) -> int:
    phases = _phases_wanted(request)
    if request.step is None:
        return application.counts.among(phases)
    return sum(step.jobs.counts.among(phases) for step in steps_named(application, request.step))


def _listed(application: Application, request: ListJobs) -> Iterator[tuple[StepRun, int]]:
    first_step, first_span = select(application, request.target)[0]
    phases, offset = _phases_wanted(request), request.offset
    steps: Iterable[StepRun] = application.steps_from(first_step)
    if request.step is not None:
        steps = [step for step in steps_named(application, request.step) if step.place >= first_step.place]
    for step in steps:
        span, matching = step.jobs.everything, step.jobs.counts.among(phases)
        if step is first_step and first_span.start:
            span = span[first_span.start :]
            matching = step.jobs.count(span, phases) if offset else matching
        if matching > offset:
            yield from zip(itertools.repeat(step), step.jobs.positions(step.jobs.skip(span, phases, offset), phases))
        offset = max(0, offset - matching)


def id_of(step: StepRun, position: int) -> str:
    """The job that stands for a loop is named for its next iteration, so that a listing can go on from there."""
    application = step.application.id
    if step.first_job is not None:
        return job_id(application, step.first_job + position)
    if step.node is not None and step.node.stages:
        return f"{application}:{step.name}.0"
    return f"{application}:{step.name}" + (f".{len(step.rounds) + 1}" if step.rounds else "")


def _add(draft: Draft, step: StepRun, position: int) -> None:
    expanded = step.first_job is not None
    index, params = (step.sweep.indexes[position], step.sweep.params(position)) if expanded else (0, {})
    phase = step.jobs.phase(position)
    job = JobStatus(
        id=id_of(step, position),
        name=step.job_name(position),
        step=step.shown_as.name,
        index=index,
        params=step.spec.values | params if expanded else params,
        command=_command(step, index, params),
        state=phase.state,
        ranks=step.shape.ranks,
        quorum=step.spec.quorum_size,
        resumable=step.template.saving is not None,
        encrypted=step.template.key_id is not None,
    )
    job.reason, job.message = cause_of_state(step, position, phase)
    if expanded and (folder := step.inputs.folder) and step.spec.transfer:
        route = folder.route(position)
        job.stream_files = {name: route.path(typed) for name, typed in step.spec.transfer.streams().items()}
        job.event_log = event_log_of(step, position)
    if step.gate is not None and phase in RUNNABLE and (miss := step.gate.miss(position)):
        job.ran_because = miss.cause
    job.provisional = step.round.stage is not None and job.state.ended and nodes.may_run_more(step)
    draft.page.jobs.append(job)
    draft.size += sum(map(len, job.command)) + sum(map(len, params.values()))
    latest = step.jobs.tally(position, Tally.ATTEMPTS)
    if expanded and step.application.is_deleted(step.numbers[position]):
        job.deleted, job.message = True, "its attempts, logs and outputs were deleted"
    elif latest or (expanded and phase is Phase.SUCCEEDED):
        number = step.numbers[position]
        job.provisional |= phase is Phase.FAILED and step.inquiry is not None and step.inquiry.may_refund(number)
        draft.attempted[number] = job
        if step.polls is not None:
            draft.polls[number] = [vote.attempt for vote in step.polls.votes(position)]
        draft.history_pages.add(history_page(number))
        job.attempts = list(_running_attempts(step, number, latest))
        if (kept := step.application.checkpoints.get(number)) is not None:
            size = sum(file.size for file in kept.checkpoint.files)
            job.checkpoint = CheckpointStatus(attempt=kept.checkpoint.attempt, size=size, time=kept.time)


def _command(step: StepRun, index: int, params: dict[str, str]) -> list[str]:
    try:
        return step.template.command(placeholder_values(index, params))
    except InvalidError:
        # Its worker will refuse it, and say why.
        return replace(step.template, values={}).command({})


def _running_attempts(step: StepRun, job: int, latest: int) -> Iterator[Attempt]:
    for number in range(1, latest + 1):
        assignment = step.application.open_attempts.get((job, number))
        if assignment is not None and job in assignment.started:
            standing = standings.of(step, job, number) or LastStanding(number)
            attempt = Attempt(
                number=number,
                worker=assignment.to.worker,
                group=assignment.tariff.group,
                hosts=hosts_of(assignment.seats),
                started=assignment.started[job],
                ended=None,
                outcome=None if step.is_current(job, number) else Outcome.CANCELLED,
                seconds=standing.seconds,
                cpu_seconds=standing.cpu_seconds,
            )
            stragglers.explain_stop(step, job, attempt)
            yield attempt


def cause_of_state(step: StepRun, position: int, phase: Phase) -> tuple[Reason | None, str | None]:
    """For the states that no attempt accounts for."""
    career = step.careers.get(step.numbers[position]) if step.careers else None
    match phase:
        case Phase.HELD if (hold := step.application.account.hold) and hold.covers(step.name, position):
            return Reason.OVER_BUDGET, hold.message
        case Phase.CANCELLED if career and career.is_removed:
            return Reason.POLICY, job_policies.why_removed(step)
        case Phase.HELD if career and career.hold:
            return career.hold.reason, career.hold.message + "; its policy will release it" * career.is_to_be_released
        case Phase.FAILED | Phase.SKIPPED if step.opening and step.opening.fault:
            return step.opening.fault.reason, step.opening.fault.message
        case Phase.FAILED if refusal := step.application.refusal:
            return Reason.BAD_SIGNATURE, f"the coordinator refused it: {refusal}"
        case Phase.FAILED if step.node and (error := step.node.progress.error):
            return error.reason, error.message
        case Phase.SUCCEEDED if step.node:
            return None, "it was done already" if step.node.spec.done else "it has nothing to run"
        case Phase.SUSPENDED if cause := standings.why_awaiting_mount(step, step.numbers[position]):
            return Reason.MOUNT, cause
        case Phase.SKIPPED:
            return Reason.UPSTREAM_FAILED, flow.why_skipped(step, position)
        case Phase.CANCELLED:
            return Reason.CANCELLED, nodes.why_cancelled(step) or "it was cancelled"
        case Phase.HELD if step.jobs.tally(position, Tally.LOSSES) >= step.most_losses:
            return Reason.WORKER_LOST, f"it was held after being lost {step.most_losses} times"
        case Phase.HELD:
            return Reason.HELD, "it was held; release it to let it run"
    return None, None


def _add_votes(job: JobStatus, past: dict[int, PastAttempt], open_poll: list[int]) -> None:
    attempts = {attempt.number: attempt for attempt in job.attempts}
    last = max((each for each in past.values() if each.poll), key=lambda each: max(each.poll), default=None)
    if last is None or job.state not in (JobState.SUCCEEDED, JobState.FAILED) or job.reused_from:
        job.votes = vote_views.tally(open_poll, attempts)
        return
    job.votes = vote_views.of_closed(last, attempts)
    if last.is_final and job.state is JobState.FAILED:
        job.accepted = job.exit_code = job.result = None
        job.reason, job.message = Reason.NO_QUORUM, vote_views.why_undecided(job.quorum, job.votes)


def _add_past(job: JobStatus, past: dict[int, PastAttempt]) -> None:
    attempts = {number: each.attempt for number, each in past.items()}
    attempts |= {attempt.number: attempt for attempt in job.attempts}
    job.attempts = [attempts[number] for number in sorted(attempts)]
    job.cpu_seconds = round(sum(attempt.cpu_seconds for attempt in job.attempts), 6)
    job.reused_from = next((each.reused_from for each in past.values() if each.reused_from), None)
    if past and job.ran_because is None:
        job.ran_because = next((each.ran_because for each in reversed(past.values()) if each.ran_because), None)
        job.ran_because = None if job.reused_from else job.ran_because
    accepted = [each.attempt for each in past.values() if each.accepted and each.attempt.outcome == job.state.value]
    if accepted:
        result = max(accepted, key=lambda attempt: attempt.number)
        job.accepted, job.exit_code, job.result = result.number, result.exit_code, result.result
        job.reason, job.message = result.reason, result.message
    elif job.state is JobState.HELD and job.reason is Reason.WORKER_LOST:
        job.message = f"{job.message}{_about_losses([each for each in job.attempts if each.outcome is Outcome.LOST])}"


def _about_losses(lost: list[Attempt]) -> str:
    if lost and lost[-1].reason is Reason.RANK_LOST:
        return f"; the last time, {lost[-1].message}. Release it to try again"
    machines = dict.fromkeys(attempt.worker for attempt in lost)
    return f", on {', '.join(machines)}; it may be what stops them. Release it to try again"
