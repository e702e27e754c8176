"""What the present batch has changed, and has to say."""

from collections import defaultdict
from dataclasses import dataclass, field

from idlegrid_coordinator.core.accounts.usage import Usage
from idlegrid_coordinator.core.htcondor.node_run import NodeRun
from idlegrid_coordinator.core.htcondor.shared_tree import Delivery
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Erasure, HistoryChunk, Record
from idlegrid_coordinator.core.state.history import Note, PastAttempt
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.state.submission import Receipt
from idlegrid_model.messages import Answer, Outgoing
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.protocol import Order


@dataclass
class Pending:
    """Dictionaries serve as ordered sets."""

    applications: dict[Application, None] = field(default_factory=dict)
    submissions: dict[Application, None] = field(default_factory=dict)
    steps: dict[StepRun, None] = field(default_factory=dict)
    findings: dict[StepRun, None] = field(default_factory=dict)
    rounds: dict[Round, None] = field(default_factory=dict)
    stages: dict[Round, None] = field(default_factory=dict)
    nodes: dict[NodeRun, None] = field(default_factory=dict)
    items: dict[tuple[StepRun, int], None] = field(default_factory=dict)
    """The positions at which what a step was fed has changed."""

    openings: dict[StepRun, None] = field(default_factory=dict)
    assignments: dict[OpenAssignment, None] = field(default_factory=dict)
    checkpoints: dict[tuple[Application, int], None] = field(default_factory=dict)
    standings: dict[tuple[Application, int], None] = field(default_factory=dict)
    absent: dict[tuple[Application, int], None] = field(default_factory=dict)
    enlistments: dict[StepRun, None] = field(default_factory=dict)
    careers: dict[tuple[StepRun, int], None] = field(default_factory=dict)
    deliveries: list[tuple[int, Delivery]] = field(default_factory=list)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    """Those that are ready to be written."""

    history: defaultdict[int, list[PastAttempt]] = field(default_factory=lambda: defaultdict(list))
    notes: defaultdict[tuple[int, int], list[Note]] = field(default_factory=lambda: defaultdict(list))
    """By application and page."""

    common_parts: list[HistoryChunk] = field(default_factory=list)
    erasures: list[Erasure] = field(default_factory=list)
    erased: set[int] = field(default_factory=set)
    """The applications that are deleted whole."""

    plannings: list[tuple[int, ApplicationEvent]] = field(default_factory=list)
    ticked: bool = False

    head: bool = False
    usages: dict[str, Usage] = field(default_factory=dict)
    meters: dict[str, None] = field(default_factory=dict)
    lessons: bool = False
    """What the predictor has learned of commands is not to wait for the tick."""

    orders: defaultdict[str, list[tuple[str, Order]]] = field(default_factory=lambda: defaultdict(list))
    shared_files: int = 0
    """How many the new assignments list, besides their jobs' own."""

    unpinned: list[str] = field(default_factory=list)
    pruned: dict[Application, dict[int, list[str]]] = field(default_factory=dict)
    """By job, the hashes that alone are still to be kept."""

    answers: list[Answer] = field(default_factory=list)
    outgoing: list[Outgoing] = field(default_factory=list)
