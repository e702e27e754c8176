"""One pass through a workflow, and the order of its steps."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import Dag, NodeRun
from idlegrid_model.files import File, laid_over
from idlegrid_model.spec import Workflow
from idlegrid_model.states import Verdict

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.step_run import StepRun


Place = tuple[int, ...]
"""Sorts steps into job order: each after those that it needs, and after those within it."""


@dataclass(eq=False, slots=True)
class Round:
    """One pass through a workflow: the application's steps, a sub-workflow, a loop's iteration or a node's stage."""

    parent: "StepRun | None" = None
    number: int = 1
    first_job: int = 0
    first_serial: int = 0
    carried: list[File] | None = field(default_factory=list)
    """The outputs of the loop's earlier iterations, the later over the earlier. None once a later one has begun."""

    steps: dict[str, "StepRun"] = field(default_factory=dict)
    finalisers: list["StepRun"] = field(default_factory=list)
    """Those of its steps that always run."""

    verdicts: Counter[Verdict | None] = field(default_factory=Counter)
    unended_before_finalisers: int = 0
    workflow: Workflow | None = None
    """None in a loop of one step."""

    dag: Dag | None = None
    """If any of its steps is a node."""

    stage: Stage | None = None
    edition: int = 1
    size: int = 0
    """For a node's stage: which one it is, how many like it the node has had, and its workflow's bytes as JSON."""

    @property
    def node(self) -> NodeRun | None:
        """The one that it is a stage of."""
        return None if self.parent is None else self.parent.node

    @property
    def name(self) -> str:
        if self.parent is None:
            return ""
        if self.edition > 1:
            return f"{self.parent.name}.{self.edition}"
        return self.parent.name if self.parent.spec.until is None else f"{self.parent.name}.{self.number}"

    @property
    def place(self) -> Place:
        """Its steps' places start with this."""
        return () if self.parent is None else (*self.parent.place[:-1], self.number)

    @property
    def has_ended(self) -> bool:
        return not self.verdicts[None]

    @property
    def is_unsuccessful(self) -> bool:
        """A DAG has the result of its FINAL node, or else the status that it was aborted with."""
        if (dag := self.dag) is not None and dag.size == len(self.steps) and not dag.stopped:
            if self.finalisers:
                return any(step.verdict is Verdict.UNSUCCESSFUL for step in self.finalisers)
            if dag.abort is not None:
                return dag.abort != 0
        return self.verdicts[Verdict.UNSUCCESSFUL] > 0

    @property
    def iteration(self) -> "Round | None":
        """The innermost one that it is, or lies within."""
        if self.parent is None:
            return None
        return self if self.parent.spec.until is not None else self.parent.round.iteration

    @property
    def repetition(self) -> int:
        """The highest number among the iterations that it is, or lies within; 0 outside loops."""
        iteration = self.iteration
        return max(iteration.number, iteration.parent.round.repetition) if iteration and iteration.parent else 0

    @property
    def repeats_one_step(self) -> bool:
        return self.workflow is None

    def given(self) -> list[File]:
        """The files that all of its steps get."""
        if self.parent is None:
            return []
        own = [] if self.repeats_one_step else self.parent.spec.inputs
        return laid_over(laid_over(own, self.parent.inherited), self.carried or [])

    def count(self, step: "StepRun", amount: int) -> None:
        self.verdicts[step.verdict] += amount
        if step.verdict is None and not step.spec.always:
            self.unended_before_finalisers += amount
