"""The order of a workflow: steps open when what they wait for has succeeded, and are skipped when it has not."""

from collections.abc import Iterable
from functools import partial

from idlegrid_coordinator.core.htcondor import nodes
from idlegrid_coordinator.core.jobs import quotas
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.opening import Fault, Opening
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.visits import departures
from idlegrid_coordinator.core.workflows import admission, findings, openings, unfolding
from idlegrid_model.states import ApplicationState, EventKind, Reason, Verdict
from idlegrid_model.words import listing

_NOT_STARTED = (Phase.WAITING, Phase.HELD)

# Iterations that run no job follow each other within one batch, and would keep the partition from all else.
_ROUNDS_AT_ONCE = 200


def review(partition: Partition, application: Application) -> None:
    """Works out from scratch what each step waits for: after a submit, a load or a retry."""
    for id, state in application.awaited.items():
        if state is ApplicationState.ACTIVE:
            partition.waiters[id].add(application.id)
    for step in application.ordered:
        application.judge(step, None)
    _review(partition, list(application.ordered))


def settle(partition: Partition) -> None:
    """Draws the consequences of the steps that were touched, and the consequences of those."""
    while partition.unsettled:
        applications: dict[Application, None] = {}
        while partition.unsettled:
            step, _ = partition.unsettled.popitem()
            applications[step.application] = None
            if step.application.refusal:
                refuse(partition, step)
            if step.application.visit is not None:
                departures.review(partition, step.application.visit)
            if step.spec.unfolds and step.is_open:
                _go_on(partition, step)
            elif step.leader is not None and step.first_job is None:
                advance(partition, step)
            elif step.round.stage is not None and step.node is None and step.verdict is None:
                nodes.on_jobs_changed(partition, step)
            partition.backlogs.update(step)
            if step.verdict is None and (verdict := _verdict(step)):
                step.application.judge(step, verdict)
                _forget_inquiry(step)
                _tell_others(partition, step)
        for application in applications:
            _note_end(partition, application)


def refuse(partition: Partition, step: StepRun) -> None:
    """Its application's signature is wrong. Jobs that workers have were checked by them."""
    if step.jobs.move(step.jobs.everything, (*_NOT_STARTED, Phase.QUEUED), Phase.FAILED):
        partition.note(step, EventKind.FAILED, message=step.application.refusal)
        partition.touch(step)


def on_tick(partition: Partition) -> None:
    spinning, partition.spinning = partition.spinning, {}
    for step in spinning:
        if step.jobs.counts[Phase.WAITING]:
            partition.touch(step)


def on_found(partition: Partition, found: findings.Found) -> None:
    if (application := partition.applications.get(found.application)) is None:
        return
    askers: dict[StepRun, None] = {}
    for name, each in found.findings.items():
        if (step := application.steps.get(name)) is not None and step in application.looking_up:
            askers |= application.looking_up.pop(step)
            findings.keep(partition, step, each)
    for asker in askers:
        advance(partition, asker)


def advance(partition: Partition, step: StepRun) -> None:
    """Takes the step as far as what it waits for allows."""
    if step.application.refusal:
        refuse(partition, step)
    if step.leader is not None and step.leader.verdict is Verdict.BYPASSED:
        _bypass(partition, step, [step.leader])
    elif step.is_open:
        _go_on(partition, step)
    elif step.jobs.ended:
        return
    elif _obstacle(step):
        _skip(partition, step)
    elif is_waiting(step):
        return
    elif step.needs and not step.spec.always and all(need.verdict is Verdict.BYPASSED for need in step.needs):
        _bypass(partition, step, step.needs)
    elif findings.are_known(partition, step.providers, step):
        _open(partition, step, openings.opening_for(step, partial(quotas.fault, partition, step)))


def is_waiting(step: StepRun) -> bool:
    return (
        bool(step.unmet)
        or (step.leader is not None and step.leader.first_job is None)
        or (step.spec.always and step.round.unended_before_finalisers > 0)
        or any(step.application.awaited[int(id)] is ApplicationState.ACTIVE for id in step.spec.after)
    )


def begin_round(partition: Partition, step: StepRun) -> None:
    application = step.application
    round = unfolding.unfold(step, application.next_job, len(application.steps))
    partition.pending.rounds[round] = None
    review_round(partition, round)


def review_round(partition: Partition, round: Round) -> None:
    """One that is new, or has begun again."""
    assert round.parent is not None
    partition.touch(round.parent)
    _review(partition, round.steps.values())


def why_skipped(step: StepRun, position: int = 0) -> str:
    if (leader := step.leader) and step.first_job is not None and leader.jobs.phase(position) is not Phase.SUCCEEDED:
        return f"{leader.job_name(position)} did not succeed"
    return f"{_obstacle(step) or 'what it waited for'} did not succeed"


def _review(partition: Partition, steps: Iterable[StepRun]) -> None:
    """In job order, so that nobody need be told of a verdict."""
    for step in steps:
        step.unmet = {need for need in step.providers if not _is_met(need, step)}
        advance(partition, step)
        step.application.judge(step, _verdict(step))
        partition.backlogs.update(step)


def _is_met(need: StepRun, step: StepRun) -> bool:
    return need.is_settled or (step.spec.always and need.verdict is not None)


def _obstacle(step: StepRun) -> str | None:
    """What the step waited for that has ended without success."""
    inner = step.rounds[-1].steps.values() if step.rounds else ()
    for other in (*(() if step.spec.always else step.needs), *inner):
        # Some of a leader's jobs may have succeeded, and theirs can go on.
        if other.verdict is Verdict.UNSUCCESSFUL and not (other is step.leader and step.fed):
            return f"step {other.name!r}"
    for id in map(int, step.spec.after):
        if step.application.awaited[id] not in (ApplicationState.ACTIVE, ApplicationState.SUCCEEDED):
            return f"application {id}"
    return None


def _verdict(step: StepRun) -> Verdict | None:
    if step.node is not None and step.node.progress.stage is not None:
        return step.node.verdict
    jobs, counts = step.jobs, step.jobs.counts
    if not jobs.ended or (step.rounds and not step.rounds[-1].has_ended):
        return None
    if step.opening is not None and step.opening.fault is not None:
        is_bypassed = step.opening.fault.reason is Reason.CONDITION_FALSE and not counts[Phase.CANCELLED]
        return Verdict.BYPASSED if is_bypassed else Verdict.UNSUCCESSFUL
    if step.rounds:
        return Verdict.UNSUCCESSFUL if len(jobs) or step.rounds[-1].is_unsuccessful else Verdict.SUCCEEDED
    # Items that the leader tolerated losing are not held against its follower.
    excused = counts[Phase.SKIPPED] if step.leader is not None and step.leader.is_settled else 0
    is_complete = counts[Phase.SUCCEEDED] + counts[Phase.FAILED] + excused == len(jobs)
    is_good = is_complete and counts[Phase.SUCCEEDED] and step.spec.tolerates(counts[Phase.FAILED], len(jobs))
    return Verdict.SUCCEEDED if is_good else Verdict.UNSUCCESSFUL


def _open(partition: Partition, step: StepRun, opening: Opening) -> None:
    """Stores nothing if there was nothing to decide: that follows from its needs, after loading too."""
    openings.adopt(step, opening)
    if opening != Opening() or step.spec.when is not None:
        _store_opening(partition, step, opening)
    if opening.fault is None:
        if step.waits and not step.spec.unfolds:
            partition.note(step, EventKind.QUEUED)
        _go_on(partition, step)
    if opening.first_job is not None:
        # They open as they are settled. From here, a long chain of them would nest as many calls.
        for follower in step.followers:
            partition.touch(follower)


def _store_opening(partition: Partition, step: StepRun, opening: Opening) -> None:
    step.opening = opening
    if opening.is_satisfied:
        step.jobs.clear()
    elif (fault := opening.fault) is not None:
        is_bypassed = fault.reason is Reason.CONDITION_FALSE
        step.jobs.move(step.jobs.everything, _NOT_STARTED, Phase.SKIPPED if is_bypassed else Phase.FAILED)
        partition.note(step, EventKind.SKIPPED if is_bypassed else EventKind.FAILED, message=fault.message)
    partition.pending.openings[step] = None
    partition.touch(step)


def _go_on(partition: Partition, step: StepRun) -> None:
    if step.node is not None:
        nodes.go_on(partition, step.node)
        return
    if step.spec.unfolds:
        _go_round(partition, step)
        return
    admission.admit(partition, step)
    if step.leader is not None and step.leader.verdict is not None and admission.skip_unfed(step):
        jobs = [step.numbers[at] for at in step.jobs.positions(step.jobs.everything, (Phase.SKIPPED,))]
        message = f"its job in step {step.leader.name!r} did not succeed"
        partition.note(step, EventKind.SKIPPED, jobs=jobs, message=message)
        partition.touch(step)


def _go_round(partition: Partition, step: StepRun) -> None:
    last = step.rounds[-1] if step.rounds else None
    if last is not None and not last.has_ended:
        return
    if last is not None and last.is_unsuccessful:
        _skip(partition, step)
    elif len(partition.pending.rounds) >= _ROUNDS_AT_ONCE and last in partition.pending.rounds:
        partition.spinning[step] = None
    elif step.jobs.counts[Phase.WAITING] and findings.are_known(partition, [step], step):
        if (ending := unfolding.ending(step, partial(quotas.fault, partition, step))) is None:
            begin_round(partition, step)
        else:
            _store_opening(partition, step, ending)


def _bypass(partition: Partition, step: StepRun, needs: list[StepRun]) -> None:
    if not step.jobs.ended:
        message = f"{listing(f'step {need.name!r}' for need in needs)} {'was' if len(needs) == 1 else 'were'} skipped"
        _store_opening(partition, step, Opening(fault=Fault(Reason.CONDITION_FALSE, message)))


def _skip(partition: Partition, step: StepRun) -> None:
    if step.jobs.move(step.jobs.everything, _NOT_STARTED, Phase.SKIPPED):
        partition.note(step, EventKind.SKIPPED, message=why_skipped(step))
        partition.touch(step)


def _forget_inquiry(step: StepRun) -> None:
    if step.inquiry is not None:
        step.inquiry = None
        step.reshape()


def _tell_others(partition: Partition, step: StepRun) -> None:
    for dependant in step.dependants:
        if dependant.leader is step:
            advance(partition, dependant)
        elif not _is_met(step, dependant):
            _skip(partition, dependant)
        else:
            dependant.unmet.discard(step)
            if not dependant.unmet:
                advance(partition, dependant)
    round = step.round
    if not (step.spec.always or round.unended_before_finalisers):
        for finaliser in round.finalisers:
            advance(partition, finaliser)
    if round.parent is not None and round.has_ended:
        partition.touch(round.parent)


def _note_end(partition: Partition, application: Application) -> None:
    state = application.state
    if state is ApplicationState.ACTIVE:
        application.ended = None
    elif application.ended is None:
        application.ended = partition.now.wall
        for id in sorted(partition.waiters.pop(application.id, ())):
            if (waiter := partition.applications.get(id)) is not None:
                waiter.awaited[application.id] = state
                partition.pending.applications[waiter] = None
                for step in waiter.top.steps.values():
                    if step.spec.after:
                        advance(partition, step)
