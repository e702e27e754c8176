"""The commands and events that services send each other. Any of them may come twice, late or never."""

from datetime import datetime
from typing import ClassVar, NamedTuple

from msgspec import Struct

from idlegrid_model.affinity import LargeFiles, Lot
from idlegrid_model.bridges import BridgeKind
from idlegrid_model.formats import Format
from idlegrid_model.gangs import Endpoint
from idlegrid_model.ids import AssignmentId
from idlegrid_model.modules import Module
from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.predictions import Paces
from idlegrid_model.prices import Prices, Tariff
from idlegrid_model.promotions import Promotion
from idlegrid_model.protocol import Ad, Capacity, Inventory, Order, Report
from idlegrid_model.reserved import Reserved
from idlegrid_model.routes import Grace, Route
from idlegrid_model.shapes import Shape
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import LONG_GRACE, LOOKAHEAD, TICK
from idlegrid_model.views import ApplicationStatus, JobStatus

MESSAGE_FORMAT = Format("the message", current=1, oldest=1)


class Message(Struct, tag=True, omit_defaults=True):
    lifetime: ClassVar[float | None] = None
    """Seconds after which the broker may drop it, because a newer one will have replaced it. None: keep it."""


class Outgoing(NamedTuple):
    route: Route
    message: Message


class Tick(Message):
    """Whoever receives this owns the queue, and sends its snapshots again."""

    lifetime = TICK


# From coordinators to the scheduler, and back.


StepKey = tuple[int, str]
"""An application, and the name of one of its steps."""


class Backlog(Struct, omit_defaults=True):
    shape: Shape
    count: int
    expected_seconds: float | None
    oldest_application: int
    lots: list[Lot] = []
    """Its first jobs, by the large files that they need. Empty if none needs any."""

    steps: list[tuple[int, str, int]] = []
    """If some of them follow a plan, its first steps: each with its application before it and its count after it."""

    at_most: float | None = None
    """The seconds that its first job is unlikely to exceed at speed 1, if such jobs have been timed."""

    @property
    def is_short(self) -> bool:
        """Whether its jobs may be handed to a worker before a CPU is free."""
        return self.expected_seconds is not None and self.expected_seconds < LOOKAHEAD and not self.shape.gpus


class Consumption(Struct, omit_defaults=True):
    """What one user has of the grid."""

    user: str
    jobs: int
    """On workers, started or not."""

    usage: float
    """The CPUs that their ended jobs kept busy, as an average in which the past fades."""

    paces: Paces | None = None
    """None if they have not changed, or are not needed."""


class Answer(Struct):
    proposal: str
    last_sequence: int | None
    """Of the assignments that came of the proposal; None if there were none."""


class Demand(Message):
    """What is queued in one partition, once the proposals answered here are taken off. Its figures are absolute."""

    lifetime = TICK

    partition: int
    version: tuple[int, int]
    backlogs: list[Backlog]
    answers: list[Answer] = []
    users: list[Consumption] = []
    whole: bool = True
    """False if it has only the shapes and users whose figures have changed."""


class Whereabouts(Struct, frozen=True, omit_defaults=True):
    """A worker's session, and the gateway through which it can be reached."""

    session: str
    connection: int
    gateway: str
    worker: str
    bridge: BridgeKind | None = None


class Seat(Struct):
    """One worker's part in an MPI job."""

    to: Whereabouts
    ranks: int
    endpoint: Endpoint | None = None
    tariff: Tariff = Tariff()


class Proposal(Struct, omit_defaults=True):
    id: str
    shape: Shape
    to: Whereabouts
    platform: str
    slots: int
    """How many jobs can start at once."""

    spare_seconds: float
    """CPU seconds of short jobs that may be handed ahead, besides."""

    count: int
    """The most jobs in all."""

    standing: bool = False
    """For a job that is not queued yet, but is likely to be within STANDING_FOR. It is answered only if one is."""

    lots: list[LargeFiles] = []
    """The jobs that need these files go first."""

    steps: list[StepKey] = []
    """The step of each of the first jobs, where a plan has chosen."""

    limit: int | None = None
    """The most jobs that the owner may have on workers."""

    mips: float | None = None
    cpus: int = 0
    """Both are the worker's."""

    within: float | None = None
    """The room is only lent: it is for jobs that would end in so many seconds at speed 1."""

    tariff: Tariff = Tariff()
    seats: list[Seat] = []
    """For a shape with ranks. It is then for one job, and the first seat is on the worker `to`."""

    abroad: Shape | None = None
    """For a bridge: the shape as its host is to see it."""


class Proposals(Message):
    lifetime = TICK

    proposals: list[Proposal]


class Restriction(Struct):
    state: WorkerState | None
    """None if the worker is only flagged, and still gets jobs."""

    message: str
    until: datetime | None = None
    flag: str | None = None
    accusers: list[str] = []
    """The users on whose jobs it has been outvoted again and again."""


class FlockRule(Struct):
    machine: str
    """The id of its bridge."""

    host: str
    users: list[str] | None = None


class Rules(Message):
    """All that operators have told the scheduler, by name."""

    lifetime = TICK

    version: tuple[int, int]
    restricted: dict[str, Restriction] = {}
    """The workers that are to get no new jobs, or are flagged."""

    users: dict[str, UserPolicy] = {}
    groups: dict[str, GroupPolicy] = {}
    prices: Prices = Prices()
    """Of the workers whose group has none."""

    reservations: list[Reserved] = []
    """Those that are confirmed and have not ended."""

    promoted: dict[str, Promotion] = {}

    flocks: dict[str, FlockRule] = {}

    def prices_of(self, group: str | None) -> Prices:
        policy = self.groups.get(group or "")
        return (policy and policy.prices) or self.prices

    def barred(self) -> set[str]:
        return {name for name, restriction in self.restricted.items() if restriction.state}


# Between the users' partitions and the grid-wide one.


class Quarantine(Message):
    worker: str
    cause: str


class Outvoted(Message):
    worker: str
    user: str
    job: str
    again: bool = False
    """So often that the machine, and not the job, seems to be at fault."""


class Expire(Message):
    """Delete the applications that ended this many seconds ago."""

    lifetime = TICK

    after: float


class MoreToExpire(Message):
    lifetime = TICK

    partition: int


# From gateways to the scheduler.


class Offer(Struct):
    of: Whereabouts
    ad: Ad
    capacity: Capacity


class Offers(Message):
    lifetime = TICK

    offers: list[Offer]
    withdrawn: list[Whereabouts] = []


# From coordinators to gateways, and back.


class Orders(Message):
    orders: list[tuple[str, Order]]
    """Each with the session that it is for."""


class RollCall(Message):
    """Asks gateways to announce their sessions and offers now."""


class Undeliverable(Message):
    """The gateway does not hold the session that this assignment names."""

    session: str
    assignment: AssignmentId


class WorkerReport(Struct):
    of: Whereabouts
    received: datetime
    """By the gateway's clock. Workers send only durations, since theirs cannot be trusted."""

    report: Report
    whole: bool = True
    """False once the coordinator has put some of its results off, and so must not acknowledge it."""


class Reports(Message):
    reports: list[WorkerReport]


class Announcement(Message):
    """These sessions are alive, and hold these attempts."""

    lifetime = LONG_GRACE

    gateway: str
    uptime: float
    sessions: list[tuple[Whereabouts, Inventory]]


class Notice(Message):
    """Some sessions may be gone. It arrives as a dead letter, and applies to those not announced since."""

    grace: Grace


class SocketsClosed(Notice):
    sessions: list[Whereabouts]


class GatewayLost(Notice):
    """A gateway's lease: the broker sends it on when the gateway stops holding it."""

    gateway: str


class SessionsUnheard(Notice):
    """A coordinator's own notice, about sessions that have work and that no gateway has announced."""

    suspicion: tuple[int, int]


# Events.


class ModuleExtended(Message):
    """A version has a build for one more platform, which applications that pinned it may use."""

    module: Module


class ModulesInUse(Message):
    """Asks for a ModuleExtended about each of these versions that has more builds by now."""

    lifetime = TICK

    partition: int
    build_counts: dict[str, int]


class ApplicationsChanged(Message):
    lifetime = TICK

    applications: list[ApplicationStatus]
    only_jobs: dict[str, JobStatus] = {}
    """By application, the job of each that has just succeeded with a single one: its submitter will ask for it next."""


class ApplicationsDeleted(Message):
    """Or some of their jobs."""

    lifetime = TICK

    applications: list[int]
