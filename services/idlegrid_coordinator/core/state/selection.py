"""Which of an application's steps and jobs an id stands for."""

from idlegrid_coordinator.core.htcondor.node_run import NodeRun
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.errors import NotFoundError
from idlegrid_model.ids import Target
from idlegrid_model.words import count, suggestion

Selection = list[tuple[StepRun, range]]
"""Positions in steps."""


def select(application: Application, target: Target) -> Selection:
    """The positions that an id stands for, in job order. A step that has unfolded may have none."""
    if target.is_application:
        return [(step, step.jobs.everything) for step in application.ordered]
    if target.job is not None:
        step = application.step_of(target.job)
        if step is None:
            numbered = (
                f"are numbered from 0 to {application.next_job - 1}" if application.next_job else "have no numbers"
            )
            raise NotFoundError(f"there is no job {target}: so far, the application's jobs {numbered}")
        position = step.position(target.job)
    elif target.index is not None and (cluster := cluster_named(application, target.step or "")) is not None:
        return _in_cluster(application, cluster, target)
    else:
        steps = steps_named(application, target.step or "", may_be_gone=True)
        if target.index is None:
            return [(step, step.jobs.everything) for step in steps]
        step = steps[-1]
        if step.first_job is None or target.index not in step.sweep.indexes:
            raise NotFoundError(f"there is no job {target}: the step has no index {target.index}")
        position = step.sweep.indexes.index(target.index)
    return [(step, range(position, position + 1))]


def steps_named(application: Application, name: str, *, may_be_gone: bool = False) -> list[StepRun]:
    """In job order: a step, or an iteration, with all that lies within it.

    A loop's next iteration is the loop itself; with `may_be_gone`, even if it has ended without one. What a
    node has yet to run is `NODE.0`.
    """
    if name in application.steps:
        return application.within(application.steps[name])
    outer, _, number = name.rpartition(".")
    loop = application.steps.get(outer)
    if loop is not None and loop.node is not None and _is_number(number):
        return _in_edition(application, loop.node, int(number))
    if loop is not None and loop.spec.until is not None and _is_number(number):
        if 0 < int(number) <= len(loop.rounds):
            return application.under(loop.rounds[int(number) - 1].place)
        if int(number) == len(loop.rounds) + 1 and (len(loop.jobs) or may_be_gone):
            return [loop]
        so_far = " so far" * (loop.verdict is None)
        raise NotFoundError(f"there is no {name!r}: the loop has had {count(len(loop.rounds), 'iteration')}{so_far}")
    raise NotFoundError(f"application {application.id} has no step {name!r}{suggestion(name, application.steps)}")


def cluster_named(application: Application, name: str) -> Round | None:
    """The jobs of a node's submit description: `C`, or after a reading that gave other jobs, `C.2`."""
    outer, _, number = (name, "", "1") if name in application.steps else name.rpartition(".")
    node = application.steps[outer].node if outer in application.steps else None
    round = node.edition(int(number)) if node is not None and _is_number(number) else None
    return round if round is not None and round.dag is None else None


def _in_edition(application: Application, node: NodeRun, number: int) -> list[StepRun]:
    if number == 0:
        return [node.step]
    if (round := node.edition(number)) is None:
        raise NotFoundError(f"application {application.id} has no step '{node.step.name}.{number}'")
    return application.under(round.place)


def _in_cluster(application: Application, cluster: Round, target: Target) -> Selection:
    job = cluster.first_job + (target.index or 0)
    if (step := application.step_of(job)) is None or step.round is not cluster:
        raise NotFoundError(f"there is no job {target}: the node has no process {target.index}")
    return [(step, range(step.position(job), step.position(job) + 1))]


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10
