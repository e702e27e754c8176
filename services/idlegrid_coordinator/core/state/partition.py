"""Everything that the owner of a user partition keeps in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from idlegrid_coordinator.core.accounts.ledger import Ledger
from idlegrid_coordinator.core.accounts.meters import Meters
from idlegrid_coordinator.core.accounts.usage import RecentUsage
from idlegrid_coordinator.core.htcondor.careers import Career, Enlistment
from idlegrid_coordinator.core.jobs.backlogs import Backlogs
from idlegrid_coordinator.core.jobs.seals import Trusted
from idlegrid_coordinator.core.plans.watches import Watch
from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.quorum.dissent import Dissent
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import Note, note_page
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment, Session
from idlegrid_coordinator.core.state.pending import Pending
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.state.submission import Receipt
from idlegrid_coordinator.core.visits.guestbook import Guestbooks
from idlegrid_model.errors import ForbiddenError, NotFoundError
from idlegrid_model.messages import Message, Outgoing, Proposal, Whereabouts
from idlegrid_model.protocol import Holding, Order, Progress
from idlegrid_model.quotas import QueueLimits
from idlegrid_model.routes import Route
from idlegrid_model.shapes import Shape
from idlegrid_model.sharing import may_read
from idlegrid_model.states import EventKind
from idlegrid_model.tokens import Caller

if TYPE_CHECKING:
    from idlegrid_coordinator.core.cache.searches import Search
    from idlegrid_coordinator.core.htcondor.readings import Request


class Moment(NamedTuple):
    monotonic: float
    wall: datetime


class Head(Struct):
    """The last numbers that the partition gave out."""

    serial: int = 0
    sequence: int = 0
    since: float | None = None
    """When the first application was submitted."""


class Loan(NamedTuple):
    """How long a volunteer had had a job, at a tick."""

    seconds: float
    at: float


class GatewaySighting(NamedTuple):
    heard: float
    up_since: float


@dataclass
class Searches:
    """For earlier results that jobs may reuse."""

    due: dict[StepRun, None] = field(default_factory=dict)
    open: dict[tuple[int, int], "Search"] = field(default_factory=dict)
    new: list["Search"] = field(default_factory=list)
    """Those of the open ones that the shell has yet to take."""

    count: int = 0


@dataclass
class Readings:
    """Of nodes' descriptions."""

    due: dict[Application, None] = field(default_factory=dict)
    new: list["Request"] = field(default_factory=list)
    """Those that the shell has yet to take."""

    count: int = 0


class Partition:
    def __init__(self, number: int, epoch: int, now: Moment) -> None:
        """`epoch` is higher each time that the partition is loaded."""
        self.number = number
        self.epoch = epoch
        self.now = now
        self.loaded_at = now.monotonic
        self.trusted: Trusted = ()
        """The authorities for signed workflows."""

        self.head = Head()
        self.applications: dict[int, Application] = {}
        """All that are live, and ended ones that were wanted lately."""

        self.receipts: dict[str, Receipt] = {}
        """For the keys in the present batch."""

        self.waiters: defaultdict[int, set[int]] = defaultdict(set)
        self.predictor = Predictor()
        self.backlogs = Backlogs(self.predictor)
        self.usage = RecentUsage()
        self.ledger = Ledger(number, epoch)
        self.meters = Meters(now.wall.timestamp())
        self.queue_limits = QueueLimits()
        self.unfinished: Counter[str] = Counter()
        """Each user's jobs, but for the present batch's changes."""

        self.version = (epoch, 0)
        """Of its latest snapshot for the scheduler or the book."""

        self.standing_proposals: dict[Shape, tuple[Proposal, float]] = {}
        """With the time at which each lapses."""

        self.watches: dict[Application, Watch] = {}
        """The applications that follow a plan."""

        self.sessions: dict[str, Session] = {}
        self.gateways: dict[str, GatewaySighting] = {}
        self.suspicions = 0

        self.inquiries: dict[StepRun, None] = {}
        """The steps with jobs that some worker has failed at once."""

        self.false_starts: Counter[StepRun] = Counter()
        """Since the last tick, the MPI attempts that fell apart before they got going."""

        self.dissent: dict[str, Dissent] = {}
        """By user."""

        self.loans: dict[tuple[str, int, int, int], Loan] = {}
        """By volunteer, application, job and attempt."""

        self.with_bound_jobs: dict[StepRun, None] = {}
        self.spinning: dict[StepRun, None] = {}
        """The loops that go on at the next tick."""

        self.unsettled: dict[StepRun, None] = {}
        self.lookups: list[list[StepRun]] = []
        """Steps whose findings the shell is to look up, each list in one application."""

        self.alarms: list[tuple[float, Message]] = []
        """What the shell is to hand back after so many seconds."""

        self.guestbooks = Guestbooks(f"{epoch}.{int(now.wall.timestamp() * 1000):x}")
        self.searches = Searches()
        self.readings = Readings()
        self.pending = Pending()

    def application(self, id: int, caller: Caller) -> Application:
        """To change it."""
        application = self.readable(id, caller)
        if not caller.may_manage(application.owner):
            raise ForbiddenError(f"application {id} belongs to {application.owner}, who has shared it only to be read")
        return application

    def readable(self, id: int, caller: Caller) -> Application:
        application = self.applications.get(id)
        if application is None or not may_read(caller, application.owner, application.shared_with):
            raise no_such_application(id)
        return application

    def application_of(self, news: Holding | Progress) -> Application | None:
        """None if it is not in memory, or the assignment cannot be one of its own."""
        application = self.applications.get(news.application)
        own = application and application.submission.sequence < news.assignment.sequence <= self.head.sequence
        return application if own else None

    def touch(self, step: StepRun) -> None:
        """Some of the step's jobs have changed; `settle` draws the consequences."""
        self.unsettled[step] = None
        self.pending.steps[step] = None
        self.pending.applications[step.application] = None

    def note(self, about: StepRun | Application, event: EventKind, **details: Any) -> None:
        """For the jobs' histories of events."""
        if isinstance(about, StepRun):
            place, details["step"] = (about.application.id, note_page(about.serial)), about.name
        else:
            place = (about.id, note_page(None))
        self.pending.notes[place].append(Note(self.now.wall, event, **details))

    def recount(self, changed: Iterable[Application]) -> None:
        """Brings up to date their owners' unfinished jobs, for quotas, and the depth of the queue."""
        more_queued = 0
        for application in changed:
            counts = application.counts
            # A visit stays in memory until it is deleted, however long ago it ended.
            is_kept = application.visit is not None and application.id in self.applications
            unfinished, queued = counts.among(UNFINISHED) or int(is_kept), counts[Phase.QUEUED] + counts[Phase.ASSIGNED]
            self.unfinished[application.owner] += unfinished - application.counted_unfinished
            more_queued += queued - application.counted_queued
            application.counted_unfinished, application.counted_queued = unfinished, queued
        if more_queued:
            self.meters.set_queued(self.meters.queued + more_queued, self.now.wall.timestamp())

    def open_assignments(self) -> Iterator[OpenAssignment]:
        return (assignment for session in self.sessions.values() for assignment in session.assignments.values())

    def keep_enlistment(self, step: StepRun, enlistment: Enlistment | None) -> None:
        step.enlistment = enlistment
        self.pending.enlistments[step] = None
        self.touch(step)

    def keep_career(self, step: StepRun, job: int, career: Career | None) -> None:
        if career is not None:
            step.careers[job] = career
        elif step.careers.pop(job, None) is None:
            return
        self.pending.careers[step, job] = None
        self.touch(step)

    def outrun_other_grids(self) -> None:
        """A grid that is wiped or restored would repeat sequences that workers remember. Time does not repeat."""
        self.head.sequence = max(self.head.sequence, int(self.now.wall.timestamp() * 1e6))

    def next_version(self) -> tuple[int, int]:
        self.version = (self.epoch, self.version[1] + 1)
        return self.version

    def order(self, to: Whereabouts, order: Order) -> None:
        self.pending.orders[to.gateway].append((to.session, order))

    def send(self, route: Route, message: Message) -> None:
        self.pending.outgoing.append(Outgoing(route, message))


def no_such_application(id: int) -> NotFoundError:
    """Also for one that is someone else's."""
    return NotFoundError(f"there is no application {id}")
