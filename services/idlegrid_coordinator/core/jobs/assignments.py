"""Turning the scheduler's proposals into assignments, and the bookkeeping of those that are open."""

import math
import secrets
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import islice, takewhile

from idlegrid_coordinator.core.accounts import budgets, charges
from idlegrid_coordinator.core.accounts.account import Counted
from idlegrid_coordinator.core.mpi.spans import SEVERAL_WORKERS, Span
from idlegrid_coordinator.core.state.application import OpenAssignment
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition, Pending, Session
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import bridges
from idlegrid_model.files import listing_bytes
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import BATCH_BYTES, MAX_JOBS_PER_ASSIGNMENT
from idlegrid_model.messages import Answer, Proposal, Proposals, Whereabouts
from idlegrid_model.placeholders import fill
from idlegrid_model.protocol import Assignment, Gauge, Seal, Stop, Task
from idlegrid_model.states import EventKind
from idlegrid_model.timing import LOOKAHEAD, STANDING_FOR
from idlegrid_model.volunteers import MOST_JOBS_IN_A_TAB, is_volunteer
from idlegrid_model.wasm import build_for

_SECRET_BYTES = 32
_FEW_FILES = 20
_SHARED_FILES_PER_BATCH = 20_000


def on_proposals(partition: Partition, message: Proposals) -> None:
    now = partition.now.monotonic
    # The scheduler does not hold a CPU for a standing proposal, so any later one for that worker may have used it.
    sessions = {proposal.to.session for proposal in message.proposals}
    partition.standing_proposals = {
        shape: (proposal, lapses)
        for shape, (proposal, lapses) in partition.standing_proposals.items()
        if now < lapses and proposal.to.session not in sessions
    }
    for proposal in message.proposals:
        partition.predictor.machines.meet(proposal.to.worker, proposal.mips, proposal.cpus, now)
        if proposal.standing:
            partition.standing_proposals[proposal.shape] = (proposal, now + STANDING_FOR)
        else:
            _answer(partition, proposal)


def use_standing_proposal(partition: Partition) -> None:
    """Only while all that is queued is alike: any choice between jobs, or by their files, is the scheduler's."""
    if (shape := partition.backlogs.only_plain_shape()) is not None and shape in partition.standing_proposals:
        proposal, lapses = partition.standing_proposals.pop(shape)
        if partition.now.monotonic < lapses:
            _answer(partition, proposal)


def _answer(partition: Partition, proposal: Proposal) -> None:
    before = partition.head.sequence
    (_fill_seats if proposal.shape.ranks else _fill)(partition, proposal)
    last = partition.head.sequence
    partition.backlogs.retell(proposal.shape)
    partition.pending.answers.append(Answer(proposal.id, last if last > before else None))


def open_assignment(
    partition: Partition, sequence: int, step: StepRun, to: Whereabouts, platform: str | None
) -> OpenAssignment:
    session = partition.sessions.get(to.session)
    if session is None:
        session = partition.sessions[to.session] = Session(to, heard=partition.now.monotonic)
    elif to.connection > session.at.connection:
        session.at = to
    if sequence not in session.assignments:
        session.assignments[sequence] = OpenAssignment(sequence, step, session.at, platform)
    return session.assignments[sequence]


def open_attempt(
    partition: Partition, assignment: OpenAssignment, job: int, attempt: int, counted: Counted = 0.0
) -> None:
    assignment.attempts[job] = attempt
    if counted:
        assignment.counted[job] = counted
    assignment.step.application.open_attempts[job, attempt] = assignment
    partition.usage.count(assignment.step.application.owner, +1)
    _note_change(partition, assignment, job)


def restore_attempts(
    partition: Partition, assignment: OpenAssignment, attempts: dict[int, int], started: dict[int, datetime]
) -> None:
    step = assignment.step
    assignment.attempts, assignment.started = attempts, started
    step.application.open_attempts.update(dict.fromkeys(attempts.items(), assignment))
    partition.usage.count(step.application.owner, len(attempts))
    if step.polls is not None:
        for job in attempts:
            step.polls.touch(step.position(job))


def close_attempt(partition: Partition, assignment: OpenAssignment, job: int) -> None:
    del assignment.step.application.open_attempts[job, assignment.attempts.pop(job)]
    assignment.started.pop(job, None)
    assignment.counted.pop(job, None)
    partition.usage.count(assignment.step.application.owner, -1)
    _note_change(partition, assignment, job)
    if not assignment.attempts:
        _leave_session(partition, assignment)
    if assignment.span is not None:
        for part in [part for part in assignment.span.parts.values() if part.member]:
            _stop(partition, part, [job])
            close_part(partition, part)


def close_part(partition: Partition, part: OpenAssignment) -> None:
    """Of an MPI attempt, which is left open."""
    assert part.span is not None
    del part.span.parts[part.member]
    part.attempts = {}
    partition.pending.assignments[part] = None
    _leave_session(partition, part)


def move_part(partition: Partition, part: OpenAssignment, to: Whereabouts) -> None:
    """To another session of its worker."""
    assert part.span is not None
    moved = open_assignment(partition, part.sequence, part.step, to, platform=None)
    moved.attempts, moved.started, moved.counted = part.attempts, part.started, part.counted
    moved.tariff = part.tariff
    close_part(partition, part)
    part.span.join(part.member, moved)
    if not moved.member:
        moved.step.application.open_attempts.update(dict.fromkeys(moved.attempts.items(), moved))
    partition.pending.assignments[moved] = None


def _leave_session(partition: Partition, assignment: OpenAssignment) -> None:
    session = partition.sessions[assignment.to.session]
    del session.assignments[assignment.sequence]
    if not session.assignments:
        del partition.sessions[assignment.to.session]


def _note_change(partition: Partition, assignment: OpenAssignment, job: int) -> None:
    partition.pending.assignments[assignment] = None
    if (polls := assignment.step.polls) is not None:
        polls.touch(assignment.step.position(job))


def send_again(partition: Partition, assignment: OpenAssignment) -> None:
    assignment.may_have_arrived = True
    _send(partition, assignment, [_task(assignment.step, job, number) for job, number in assignment.attempts.items()])


def _send(partition: Partition, assignment: OpenAssignment, tasks: list[Task]) -> None:
    step = assignment.step
    assignment.to = partition.sessions[assignment.to.session].at
    assignment.sent_at = partition.now.monotonic
    build = build_for(step.spec, step.module, assignment.platform) if step.module else None
    frame = Assignment(
        id=AssignmentId(partition.number, assignment.sequence),
        application=step.application.id,
        owner=step.application.owner,
        template=step.template,
        tasks=tasks,
        inputs=step.shared_files(),
        unpack=step.spec.unpack,
        module=build,
        expected_seconds=_expected_seconds(partition, assignment, tasks[0].job),
        gang=assignment.span.gang(assignment.member) if assignment.span else None,
        reservation=assignment.tariff.reservation,
        guest=step.shape.guest,
        shape=assignment.abroad and bridges.shape_for_host(assignment, build),
        seal=_seal(step),
    )
    if step.application.visit is not None:
        step.application.visit.dress(frame)
    partition.order(assignment.to, frame)


def _seal(step: StepRun) -> Seal | None:
    sealing, signed = step.application.sealing, step.application.submission.signed
    if sealing is None or signed is None:
        return None
    path = [each.key for each in reversed(step.ancestry) if not each.round.repeats_one_step]
    return Seal(sealing.document, signed.signature, signed.certificates, path)


def _expected_seconds(partition: Partition, assignment: OpenAssignment, job: int) -> float | None:
    """A worker takes a job to be short by this, and it is how the scheduler knows when held room will be used."""
    step, predictor = assignment.step, partition.predictor
    if (of_late := partition.backlogs.expected_seconds(step)) is None or (of_late < LOOKAHEAD and not assignment.span):
        return of_late
    seconds = step.prediction(predictor, step.position(job)).seconds
    worker = SEVERAL_WORKERS if len(assignment.seats) > 1 else assignment.to.worker
    return max(LOOKAHEAD, seconds / predictor.speed(step.application.owner, worker))


def stop_unwanted(partition: Partition, assignments: Iterable[OpenAssignment]) -> None:
    """Tells workers to end the attempts that their jobs no longer wait for. They stay open until reported."""
    for assignment in dict.fromkeys(assignments):
        step, span = assignment.step, assignment.span
        is_broken = span is not None and span.is_stopping
        jobs = [job for job, attempt in assignment.attempts.items() if is_broken or not step.is_current(job, attempt)]
        if jobs:
            for part in span.parts.values() if span and not assignment.member else (assignment,):
                _stop(partition, part, jobs)


def gauge(partition: Partition, assignments: Iterable[OpenAssignment]) -> None:
    """Asks workers how long these jobs have really run."""
    for each in dict.fromkeys(assignments):
        if each.started:
            order = Gauge(assignment=AssignmentId(partition.number, each.sequence), jobs=list(each.started))
            partition.order(partition.sessions[each.to.session].at, order)


def _stop(partition: Partition, assignment: OpenAssignment, jobs: list[int]) -> None:
    stop = Stop(assignment=AssignmentId(partition.number, assignment.sequence), jobs=jobs)
    partition.order(partition.sessions[assignment.to.session].at, stop)


def _fill_seats(partition: Partition, proposal: Proposal) -> None:
    """One job, on all of the seats or none. They share a sequence, by which each worker shows that it has its part."""
    is_at_limit = proposal.limit is not None and proposal.limit <= partition.usage.attempts[proposal.shape.owner]
    if is_at_limit or not _seats_all_ranks(proposal):
        return
    if proposal.steps and _fill_as_planned(partition, proposal, 1):
        return
    if (jobs := _next_jobs(partition, proposal)) is not None and _has_room_for_files(partition.pending, jobs[0]):
        _assign(partition, jobs[0], proposal, islice(jobs[1], 1))


def _seats_all_ranks(proposal: Proposal) -> bool:
    seats = proposal.seats
    return (
        sum(seat.ranks for seat in seats) == proposal.shape.ranks
        and seats[0].to == proposal.to
        and len({seat.to.worker for seat in seats}) == len({seat.to.session for seat in seats}) == len(seats)
        and all(seat.ranks > 0 and (seat.endpoint is not None or len(seats) == 1) for seat in seats)
    )


def _open_parts(partition: Partition, leader: OpenAssignment, proposal: Proposal) -> list[OpenAssignment]:
    span = Span(bytes.fromhex(secrets.token_hex(_SECRET_BYTES)), proposal.seats)
    span.join(0, leader)
    for member, seat in enumerate(proposal.seats[1:], start=1):
        part = open_assignment(partition, leader.sequence, leader.step, seat.to, leader.platform)
        part.attempts, part.tariff, part.may_have_arrived = dict(leader.attempts), seat.tariff, False
        span.join(member, part)
        partition.pending.assignments[part] = None
    return list(span.parts.values())


def _fill(partition: Partition, proposal: Proposal) -> None:
    """The proposal was made on old news, so it gets only what is queued now, and ahead only what is short."""
    count, slots, spare_seconds = proposal.count, proposal.slots, proposal.spare_seconds
    if proposal.limit is not None:
        count = min(count, proposal.limit - partition.usage.attempts[proposal.shape.owner])
    if proposal.shape.volunteers and is_volunteer(proposal.to.worker):
        session = partition.sessions.get(proposal.to.session)
        count = min(count, MOST_JOBS_IN_A_TAB - (session.jobs_held() if session else 0))
    if proposal.steps:
        taken = _fill_as_planned(partition, proposal, count)
        count, slots = count - taken, slots - taken
    while count > 0 and (jobs := _next_jobs(partition, proposal)) is not None:
        step, positions = jobs
        seconds = partition.backlogs.expected_seconds(step) or LOOKAHEAD
        cost = seconds * proposal.shape.cpus
        ahead = int(spare_seconds / cost) if seconds < LOOKAHEAD else 0
        if (most := min(count, slots + ahead, step.room, MAX_JOBS_PER_ASSIGNMENT)) <= 0:
            return
        if not _has_room_for_files(partition.pending, step):
            return
        if not (taken := _assign(partition, step, proposal, islice(positions, most))):
            return
        count -= taken
        spare_seconds -= max(0, taken - slots) * cost
        slots = max(0, slots - taken)


def _next_jobs(partition: Partition, proposal: Proposal) -> tuple[StepRun, Iterable[int]] | None:
    backlogs, within = partition.backlogs, proposal.within
    if proposal.shape.spare and proposal.to.worker in proposal.shape.shunned:
        return None
    if within is None:
        return backlogs.next_jobs(proposal.shape, proposal.lots, proposal.to.worker)
    # The room was lent for the job that the scheduler was told of. Those behind it may be longer.
    if (jobs := backlogs.next_jobs(proposal.shape, (), proposal.to.worker)) is None:
        return None
    step, positions = jobs
    fitting = takewhile(lambda position: (backlogs.at_most(step, position) or math.inf) <= within, positions)
    return (step, first) if (first := list(islice(fitting, 1))) else None


def _has_room_for_files(pending: Pending, step: StepRun) -> bool:
    """Each assignment lists the step's files. With very many, the workers that are left out are proposed again."""
    files = len(step.spec.inputs) + len(step.inherited) + len(step.inputs.folder.common() if step.inputs.folder else ())
    if files > _FEW_FILES and pending.shared_files > _SHARED_FILES_PER_BATCH:
        return False
    pending.shared_files += files
    return True


def _fill_as_planned(partition: Partition, proposal: Proposal, most: int) -> int:
    taken = 0
    for (id, name), wanted in Counter(proposal.steps).items():
        step = partition.applications[id].steps.get(name) if id in partition.applications else None
        if step is None or (count := min(most - taken, wanted, step.room)) <= 0:
            continue
        positions = partition.backlogs.next_jobs_of(step, proposal.shape, proposal.lots)
        if positions is not None and _has_room_for_files(partition.pending, step):
            taken += _assign(partition, step, proposal, islice(positions, count))
    return taken


def _assign(partition: Partition, step: StepRun, proposal: Proposal, positions: Iterable[int]) -> int:
    if not (positions := budgets.affordable(partition, step, proposal, positions)):
        return 0
    partition.head.sequence += 1
    partition.pending.head = True
    assignment = open_assignment(partition, partition.head.sequence, step, proposal.to, proposal.platform)
    assignment.may_have_arrived, assignment.abroad = False, proposal.abroad
    tariff = proposal.seats[0].tariff if proposal.seats else proposal.tariff
    assignment.tariff = charges.fixed(tariff, proposal.seats, step.shape, partition.now.wall.timestamp())
    numbers, size = step.numbers, 0
    tasks: list[Task] = []
    for position in positions:
        if proposal.shape.spare:
            _add_rival(partition, step, numbers[position])
        elif step.polls is not None and step.jobs.phase(position) is not Phase.QUEUED:
            step.jobs.add(position, Tally.RIVALS)
        else:
            step.jobs.set_phase(position, Phase.ASSIGNED)
            if step.spec.speculate or step.polls is not None:
                step.jobs.set_tally(position, Tally.RIVALS, 0)
        task = _task(step, numbers[position], step.jobs.add(position, Tally.ATTEMPTS))
        open_attempt(partition, assignment, task.job, task.attempt)
        tasks.append(task)
        size += sum(map(len, task.params.values())) + listing_bytes(task.inputs)
        if task.checkpoint is not None:
            size += listing_bytes(task.checkpoint.files)
        if size >= BATCH_BYTES:
            break
    partition.touch(step)
    partition.backlogs.update(step)
    for part in _open_parts(partition, assignment, proposal) if proposal.shape.ranks else (assignment,):
        _send(partition, part, tasks)
    return len(tasks)


def _add_rival(partition: Partition, step: StepRun, job: int) -> None:
    """The job's next attempt is to run beside those that it has."""
    step.jobs.add(step.position(job), Tally.RIVALS)
    step.contested.add(job)
    partition.note(step, EventKind.SPECULATED, jobs=[job], message=step.stragglers[job].cause)


def _task(step: StepRun, job: int, attempt: int) -> Task:
    position = step.position(job)
    sweep, spec = step.sweep, step.spec
    task = Task(job, attempt, sweep.indexes[position], sweep.params(position), step.inputs.own_files(position))
    if spec.job_inputs or spec.stdin is not None:
        values, chosen = step.inputs.values(position), step.inputs.chosen_for(position)
        task.missing = [fill(pattern, values) for pattern, files in chosen.items() if files is None]
        if spec.stdin is not None:
            files = chosen.get(spec.stdin)
            task.stdin = files[0].path if files else fill(spec.stdin, values)
    if (folder := step.inputs.folder) is not None:
        task.stdin, task.absent = folder.route(position).stdin(), folder.missing(position)
    if (kept := step.application.checkpoints.get(job)) is not None:
        task.checkpoint = kept.checkpoint
    return task
