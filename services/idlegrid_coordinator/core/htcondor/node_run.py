"""A DAG's nodes in memory: how far each has come, and the lines in which they wait to be read."""

import heapq
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct

from idlegrid_coordinator.core.htcondor.dagman import NOT_RUN, DagStatus, Stage
from idlegrid_model.nodes import Node
from idlegrid_model.states import Reason, Verdict

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.round import Round
    from idlegrid_coordinator.core.state.step_run import StepRun

_VERDICTS: dict[Stage | None, Verdict] = {
    Stage.SUCCEEDED: Verdict.SUCCEEDED,
    Stage.FAILED: Verdict.UNSUCCESSFUL,
    Stage.CANCELLED: Verdict.UNSUCCESSFUL,
}


class Unreadable(Struct):
    reason: Reason
    message: str


class NodeProgress(Struct, omit_defaults=True):
    """Of a node's present try."""

    stage: Stage | None = None
    retry: int = 0
    cluster: int = 0
    status: int | None = None
    """The first in this stage that was not 0."""

    pre_status: int = NOT_RUN
    job_status: int = 0
    exit_codes: dict[int, int] = {}
    """How many of its jobs had each; only for a POST script."""

    error: Unreadable | None = None
    abort: int | None = None
    """It has stopped its DAG, with this status."""

    is_held: bool = False
    """Its next stage is to begin held."""

    has_removal: bool = False
    """Its user has cancelled one of its jobs, which is then a failure like any other."""

    is_stopped: bool = False
    """Its user has cancelled some of it, so it has no next stage."""


class NodeRun:
    def __init__(self, step: "StepRun", dag: "Dag") -> None:
        self.step = step
        self.dag = dag
        self.progress = NodeProgress()
        self.stages: list[Round] = []
        """One for each script, and one for each reading that did not fit the jobs of the one before."""

        self.category: Category | None = None
        """The one that it waits in, or has a place in."""

    @property
    def spec(self) -> Node:
        assert self.step.spec.node is not None
        return self.step.spec.node

    @property
    def name(self) -> str:
        """As in its DAG file."""
        return self.spec.name or self.step.key

    @property
    def verdict(self) -> Verdict | None:
        return _VERDICTS.get(self.progress.stage)

    @property
    def under_way(self) -> "Round | None":
        """While there is none, the step has one job that stands for what is to come."""
        return None if self.verdict or len(self.step.jobs) else self.latest(self.progress.stage)

    def latest(self, stage: Stage | None) -> "Round | None":
        return next((round for round in reversed(self.stages) if round.stage is stage), None)

    def edition(self, number: int) -> "Round | None":
        return next((round for round in self.stages if (round.stage, round.edition) == (Stage.JOB, number)), None)


class Line:
    """Nodes by priority, and then in job order."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, NodeRun]] = []
        self._members: set[NodeRun] = set()

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, node: NodeRun) -> bool:
        return node in self._members

    def add(self, node: NodeRun) -> None:
        if node not in self._members:
            self._members.add(node)
            heapq.heappush(self._heap, (-node.step.spec.priority, node.step.serial, node))

    def discard(self, node: NodeRun) -> None:
        self._members.discard(node)
        if not self._members:
            self._heap.clear()

    def pop(self) -> NodeRun:
        while (node := heapq.heappop(self._heap)[-1]) not in self._members:
            pass
        self.discard(node)
        return node


@dataclass(eq=False, slots=True)
class Category:
    name: str
    limit: int
    out: set[NodeRun] = field(default_factory=set)
    waiting: Line = field(default_factory=Line)

    @property
    def is_full(self) -> bool:
        return len(self.out) >= self.limit


@dataclass(eq=False, slots=True)
class Dag:
    """What the nodes of one round share. It all follows from their progress."""

    size: int = 0
    categories: dict[str, Category] = field(default_factory=dict)
    out: set[NodeRun] = field(default_factory=set)
    """Those whose jobs are under way."""

    failed: set[NodeRun] = field(default_factory=set)
    stopped: set[NodeRun] = field(default_factory=set)
    aborter: NodeRun | None = None

    @property
    def abort(self) -> int | None:
        return None if self.aborter is None else self.aborter.progress.abort

    @property
    def status(self) -> DagStatus:
        if self.stopped:
            return DagStatus.REMOVED
        if self.aborter is not None:
            return DagStatus.ABORTED
        return DagStatus.NODE_FAILED if self.failed else DagStatus.OK

    def count(self, node: NodeRun) -> None:
        """After its progress has changed."""
        progress = node.progress
        for nodes, belongs in (
            (self.out, progress.stage is Stage.JOB and node.under_way is not None),
            (self.failed, progress.stage is Stage.FAILED),
            (self.stopped, progress.is_stopped),
        ):
            if belongs:
                nodes.add(node)
            else:
                nodes.discard(node)
        if progress.abort is not None:
            self.aborter = node
        elif self.aborter is node:
            self.aborter = None


@dataclass(slots=True)
class Intake:
    """An application's nodes whose next stage is to be read. Only `clusters` is stored."""

    line: Line = field(default_factory=Line)
    due: dict[Category, None] = field(default_factory=dict)
    """The categories that may have both room and nodes that wait."""

    errand: tuple[int, int] | None = None
    asked: set[NodeRun] = field(default_factory=set)
    """Those that the errand is about, and that still want its answer."""

    clusters: int = 0
    size: int = 0
    """Of all that was read and is kept, as JSON."""

    @property
    def is_busy(self) -> bool:
        return bool(self.line or self.due or self.asked)
