"""Turning the scheduler's proposals into assignments."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import islice, takewhile

from idlegrid_coordinator.core.accounts import budgets, charges
from idlegrid_coordinator.core.jobs import assignments, dispatch
from idlegrid_coordinator.core.mpi import seating
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.pending import Pending
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.files import listing_bytes
from idlegrid_model.limits import BATCH_BYTES, MAX_JOBS_PER_ASSIGNMENT
from idlegrid_model.messages import Answer, Proposal, Proposals
from idlegrid_model.protocol import Task
from idlegrid_model.states import EventKind
from idlegrid_model.timing import LOOKAHEAD, STANDING_FOR
from idlegrid_model.volunteers import MOST_JOBS_IN_A_TAB, is_volunteer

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


def _fill_seats(partition: Partition, proposal: Proposal) -> None:
    """One job, on all of the seats or none. They share a sequence, by which each worker shows that it has its part."""
    is_at_limit = proposal.limit is not None and proposal.limit <= partition.usage.attempts[proposal.shape.owner]
    if is_at_limit or not seating.seats_all_ranks(proposal):
        return
    if proposal.steps and _fill_as_planned(partition, proposal, 1):
        return
    if (jobs := _next_jobs(partition, proposal)) is not None and _has_room_for_files(partition.pending, jobs[0]):
        _assign(partition, jobs[0], proposal, islice(jobs[1], 1))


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


def _assign(partition: Partition, step: StepRun, proposal: Proposal, positions: Iterable[int]) -> int:
    if not (positions := budgets.affordable(partition, step, proposal, positions)):
        return 0
    partition.head.sequence += 1
    partition.pending.head = True
    assignment = assignments.open_assignment(partition, partition.head.sequence, step, proposal.to, proposal.platform)
    assignment.is_new, assignment.may_have_arrived, assignment.abroad = True, False, proposal.abroad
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
        task = dispatch.task_for(step, numbers[position], step.jobs.add(position, Tally.ATTEMPTS))
        assignments.open_attempt(partition, assignment, task.job, task.attempt)
        tasks.append(task)
        size += sum(map(len, task.params.values())) + listing_bytes(task.inputs)
        if task.checkpoint is not None:
            size += listing_bytes(task.checkpoint.files)
        if size >= BATCH_BYTES:
            break
    partition.touch(step)
    partition.backlogs.update(step)
    for part in seating.open_parts(partition, assignment, proposal) if proposal.shape.ranks else (assignment,):
        dispatch.send(partition, part, tasks)
    return len(tasks)


def _add_rival(partition: Partition, step: StepRun, job: int) -> None:
    """The job's next attempt is to run beside those that it has."""
    step.jobs.add(step.position(job), Tally.RIVALS)
    step.contested.add(job)
    partition.note(step, EventKind.SPECULATED, jobs=[job], message=step.stragglers[job].cause)
