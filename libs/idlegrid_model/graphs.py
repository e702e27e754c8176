"""How the steps of one workflow hang together: their order, and the rules for the keys that decide when they run."""

import graphlib
import heapq
import re
from collections.abc import Mapping

from idlegrid_model.errors import InvalidError
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.sweeps import is_sweep, sweep_forms
from idlegrid_model.transfers import CLUSTER
from idlegrid_model.words import suggestion

SUB_WORKFLOW_KEYS = (
    *("workflow", "needs", "after", "when", "until", "max_iterations", "inputs"),
    *("priority", "reservation"),
)
"""All that a step which is a workflow can have."""

STEP_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_BARE = Step()


def step_order(steps: Mapping[str, Step]) -> list[str]:
    """As they were written, except that each comes after those that it needs, and those that always run come last."""
    places = {name: (step.always, at, name) for at, (name, step) in enumerate(steps.items())}
    sorter = graphlib.TopologicalSorter({name: step.needs for name, step in steps.items()})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise CycleError(error.args[1][::-1]) from None
    ready: list[tuple[bool, int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, places[name])
        order.append(heapq.heappop(ready)[-1])
        sorter.done(order[-1])
    return order


class CycleError(InvalidError):
    def __init__(self, steps: list[str]) -> None:
        super().__init__(f"steps need each other in a cycle: {' -> '.join(steps)}")
        self.steps = steps


def grid_placeholders(step: Step, *, in_loop: bool) -> list[str]:
    return [ITERATION] * in_loop + [OUTCOME] * step.always + [CLUSTER] * (step.transfer is not None)


def check_links(name: str, step: Step, steps: Mapping[str, Step]) -> None:
    """What must hold of every step before the steps can be put in order."""
    if not STEP_NAME.fullmatch(name):
        raise InvalidError("a step's name has only letters, digits and _, and does not start with a digit")
    for need in step.needs:
        if need not in steps:
            raise InvalidError(f"it needs {need!r}, which is not a step{suggestion(need, steps)}")
        if steps[need].always and not step.always:
            raise InvalidError(f"it needs {need!r}, which always runs last; only another such step can")
    if step.each_job is not None and step.each_job not in step.needs:
        raise InvalidError(f"each_job names {step.each_job!r}, which is not among its needs")


def check_flow(step: Step, steps: Mapping[str, Step], *, is_inner: bool, in_loop: bool) -> None:
    if step.workflow is not None:
        _check_sub_workflow(step)
    if len(forms := sweep_forms(step)) > 1:
        raise InvalidError(f"only one sweep form can be used at once, not {' and '.join(forms)}")
    if isinstance(step.each_file, str) and not (step.needs or is_inner):
        raise InvalidError("each_file is a glob over the outputs of the steps that this one needs, and it has none")
    if step.each_job is not None:
        _check_follower(step, steps[step.each_job])
    if step.max_iterations is not None and step.until is None:
        raise InvalidError("max_iterations bounds a loop, and needs until; for N rounds, write until: iteration == N")
    if step.max_failures and not forms:
        raise InvalidError("max_failures is for a sweep; a step of one job has to succeed")
    if step.always and (step.until is not None or step.each_job is not None or isinstance(step.each_file, str)):
        raise InvalidError("a step that always runs cannot be a loop, or a sweep over what other steps made")
    if step.when is not None or step.until is not None:
        # Imported late: a submit without expressions has no use for the language.
        from idlegrid_model.conditions import check_conditions

        check_conditions(step, grid_placeholders(step, in_loop=in_loop))


def given_keys(step: Step) -> list[str]:
    return [key for key in step.__struct_fields__ if getattr(step, key) != getattr(_BARE, key)]


def _check_sub_workflow(step: Step) -> None:
    for key in given_keys(step):
        if key not in SUB_WORKFLOW_KEYS:
            raise InvalidError(f"a step that is a workflow cannot have {key}; give it to the steps of that workflow")


def _check_follower(step: Step, leader: Step) -> None:
    if leader.unfolds or not is_sweep(leader):
        kind = "is a loop or a workflow" if leader.unfolds else "has only one job"
        raise InvalidError(f"each_job follows a sweep, but {step.each_job!r} {kind}; use needs, or each_file")
