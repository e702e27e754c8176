"""What a worker and its gateway say to each other, as JSON in the binary frames of one WebSocket.

A *session* is one run of a worker process. It outlives its sockets: each dial is a new *connection* of the same
session, and nothing that the worker holds is disturbed by one.

Either end passes over fields and frames that it does not know, so adding one that can be ignored needs no new version.
Any other change does, and a gateway must then go on speaking the previous release's version to the workers that ask.
"""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.affinity import MAX_FILES_TOLD
from idlegrid_model.bridges import MAX_SHAPES_ASKED, BridgeKind, Room
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File, Sha256, listing_bytes
from idlegrid_model.formats import Format
from idlegrid_model.gangs import Gang
from idlegrid_model.ids import USER_PARTITIONS, AssignmentId, job_id
from idlegrid_model.limits import MAX_ATTRIBUTES, MAX_CPUS, MAX_HASHES_PER_REQUEST
from idlegrid_model.modules import Build
from idlegrid_model.mounts import MountId
from idlegrid_model.promotions import Charter, Seat, Station
from idlegrid_model.reach import LISTEN_FOR, Probe, Reachability
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.states import WorkerState
from idlegrid_model.template import Template
from idlegrid_model.views import Result

PROTOCOL_VERSION = 1
PROTOCOL = Format("the worker's protocol", current=PROTOCOL_VERSION, oldest=1)

CLOSE_REFUSED = 4400
"""The WebSocket close code with which a gateway turns a worker away for good; the reason is in the frame."""

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
Partition = Annotated[int, Meta(ge=0, lt=USER_PARTITIONS)]
Purpose = Literal["downloads", "uploads", "logs", "mounts"]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Attributes = Annotated[dict[str, bool | Integer | float | str], Meta(max_length=MAX_ATTRIBUTES)]

READINGS = ("LoadAvg", "TotalLoadAvg", "KeyboardIdle")
"""The attributes that change from moment to moment."""

ANY_DISK = 2**60
"""What a worker that does not say is taken to have."""


class Frame(Struct, tag=True, kw_only=True, omit_defaults=True):
    pass


class Ad(Struct, kw_only=True):
    """What a worker is; it does not change during a session."""

    name: Annotated[str, Meta(min_length=1, max_length=200)]
    platform: str
    version: str
    cpus: Count
    memory: Count
    has_bash: bool
    only_user: str | None = None
    gpus: Count = 0
    group: str | None = None
    attributes: Attributes = {}
    """What else it has detected, under HTCondor's names."""

    attr: Annotated[dict[str, str], Meta(max_length=MAX_ATTRIBUTES)] = {}
    """Its owner's own ClassAd expressions, by name."""

    start_clauses: list[str] = []
    """Those of its Requirements that come from its policy's START."""

    signed_by: Annotated[list[str], Meta(max_length=500)] = []
    """If there are any, it takes only jobs that one of these authorities stands behind."""

    bridge: BridgeKind | None = None


class Load(Struct, array_like=True, frozen=True, gc=False):
    """A job that has its share of a worker."""

    owner: str
    cpus: Annotated[int, Meta(ge=0, le=MAX_CPUS)]
    memory: Count
    gpus: Count
    disk: Count
    age: Seconds
    left: Seconds | None
    """By its timeout or its step's earlier jobs, whichever says less; None if neither says anything."""

    key: Count = 0
    """By which Vacate names it. The worker uses each once in a session."""

    reservation: str | None = None
    ranks: Count = 0
    """Of its whole job, if that is an MPI job."""

    application: Count = 0
    job: Count = 0
    guest: Guest | None = None
    stranded: bool = False
    """It has long been waiting for a mounted folder that no client serves."""


class Terms(Frame, kw_only=True):
    """What a worker's group allows. They hold until others arrive."""

    disk: Count | None = None
    """For the cache and the jobs' folders together."""

    closed: bool = False
    """Outside the group's hours, the worker evicts its jobs and takes no more."""


class Withheld(Struct, frozen=True):
    """Why a worker's owner does not lend it now."""

    state: WorkerState
    """`owner` or `paused`."""

    message: Annotated[str, Meta(max_length=1000)]


class Capacity(Frame, kw_only=True):
    """A worker's request for work: an absolute snapshot, sent when it changes enough to matter."""

    version: Count
    free_cpus: Count
    """What is left once every job that it holds, started or not, has been given its share."""

    free_memory: Count
    free_gpus: Count = 0
    free_disk: Count = ANY_DISK
    disk: Count = ANY_DISK
    """All that one job and its inputs could use, if it had the worker to itself."""

    spare_seconds: Seconds = 0.0
    """CPU seconds of short jobs that it will take beyond its free CPUs, to start as others end."""

    running: Count = 0
    draining: bool = False
    seen: dict[Partition, Count] = {}
    """The highest assignment sequence from each partition that these figures take into account."""

    loads: list[Load] = []
    files: Annotated[list[int], Meta(max_length=MAX_FILES_TOLD)] = []
    """The keys of the large files that it holds or is fetching."""

    readings: Attributes = {}
    """The attributes that change, such as LoadAvg."""

    terms: Terms | None = None
    """The last that it was sent."""

    withheld: Withheld | None = None
    suspended: bool = False
    """Its loads are standing still for its owner's sake."""

    reach: Reachability | None = None
    station: Station | None = None
    rooms: Annotated[list[Room], Meta(max_length=MAX_SHAPES_ASKED)] = []
    """A bridge's answer to Overflow. Each `count` is how many more it will take, given the assignments in `seen`."""


class Holding(Struct):
    """The part of an assignment that a worker has not been relieved of: waiting, running or unacknowledged."""

    assignment: AssignmentId
    application: Count
    attempts: list[tuple[Count, Count]]
    """Pairs of a job and its attempt's number."""


class Inventory(Frame, kw_only=True):
    """All that a worker holds. It is also the heartbeat."""

    version: Count
    holdings: list[Holding] = []
    seen: dict[Partition, Count] = {}
    urgent: bool = False
    """The worker suspects that a coordinator sees things otherwise, so this should not wait for a tick."""


class Proof(Struct):
    """That a Hello comes from the holder of a key."""

    public_key: Annotated[bytes, Meta(min_length=32, max_length=32)]
    signature: bytes
    digest: Sha256
    """Of the machine's own token."""


def machine_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()[:24]


def ad_statement(bearer: str, own: str, session: str, ad: bytes) -> bytes:
    """What a Proof signs. With the digest of the token that was dialled with, it is of no use at another grid."""
    return b"%b %b %b\n%b" % (bearer.encode(), own.encode(), session.encode(), ad)


class Hello(Frame, kw_only=True):
    """The first frame of every connection."""

    protocol: int
    session: Annotated[str, Meta(pattern="^[0-9a-f]+$", min_length=16, max_length=64)]
    connection: Count
    """Rises with each dial."""

    ad: Ad
    capacity: Capacity
    inventory: Inventory
    proof: Proof | None = None


class Standing(Struct, frozen=True, omit_defaults=True):
    """An absolute snapshot of a running attempt, sent when it is suspended, continued, saved or gauged."""

    version: Count
    suspended: bool = False
    seconds: Seconds = 0.0
    cpu_seconds: Seconds = 0.0
    checkpoint: Checkpoint | None = None
    """The latest that this attempt has saved."""

    awaits_mount: bool = False
    """It is suspended because nobody serves a folder that it has mounted."""


class Started(Struct, array_like=True):
    job: Count
    attempt: Count
    ago: Seconds
    standing: Standing | None = None


class Ended(Result, kw_only=True, omit_defaults=True):
    """Sent only once its outputs and long streams are in a warehouse."""

    job: Count
    attempt: Count
    ago: Seconds
    """How long before this frame was sent the process ended."""

    checkpoint: Checkpoint | None = None
    """The latest that this attempt has saved, unless it succeeded."""

    rewritten: list[File] = []
    """For a job with the whole shared folder: the files that it has changed, as it was given them."""

    machine: Annotated[str, Meta(max_length=200)] | None = None
    """From a bridge: the worker that ran it, however far beyond."""

    def approximate_bytes(self) -> int:
        saved = listing_bytes(self.checkpoint.files) if self.checkpoint else 0
        return super().approximate_bytes() + saved + listing_bytes(self.rewritten)


class Progress(Struct, kw_only=True, omit_defaults=True):
    """News of one assignment's jobs."""

    assignment: AssignmentId
    application: Count
    started: list[Started] = []
    ended: list[Ended] = []
    returned: list[Count] = []
    """Jobs that never started here, and will not."""

    def jobs(self) -> list[int]:
        started, ended = [each.job for each in self.started], [each.job for each in self.ended]
        return list(dict.fromkeys(started + ended + self.returned))


class Report(Frame, kw_only=True):
    """News for one partition. The worker sends it again, in a new report, until one is acknowledged."""

    number: Count
    partition: Partition
    progress: list[Progress]
    fetch_rate: Annotated[float, Meta(gt=0, le=1e15)] | None = None
    """The bytes that it has fetched of late, over the seconds that this took."""

    def job_ids(self) -> list[str]:
        return [job_id(progress.application, job) for progress in self.progress for job in progress.jobs()]


class SignUrls(Frame, kw_only=True):
    request: Count
    owner: str
    downloads: Annotated[list[Sha256], Meta(max_length=MAX_HASHES_PER_REQUEST)] = []
    uploads: Annotated[list[Sha256], Meta(max_length=MAX_HASHES_PER_REQUEST)] = []
    logs: list[Annotated[str, Meta(pattern=r"^\d+-\d+-\d+\.std(out|err)$")]] = []
    mounts: Annotated[list[MountId], Meta(max_length=MAX_HASHES_PER_REQUEST)] = []
    passes: dict[str, bytes] = {}
    """By their subjects."""


class Welcome(Frame, kw_only=True, omit_defaults=False):
    """The answer to Hello."""

    protocol: int = 1
    """The version that the gateway speaks on this connection."""

    gateways: list[str] = []
    """Addresses, for `resolve_address`, to dial if this one stops answering."""

    enrolled: bool = False
    """From now on the worker is to dial with its own token."""


class Refusal(Frame, kw_only=True):
    """Why the socket is about to be closed with CLOSE_REFUSED, which has no room for a long reason."""

    message: str
    revoked: bool = False


class Heartbeat(Frame, kw_only=True):
    """The answer to each Inventory, by which a worker knows that the socket still leads somewhere."""

    gateways: list[str] | None = None
    """As in Welcome, if they have changed."""


class Task(Struct, omit_defaults=True):
    """What sets one job of an assignment apart."""

    job: int
    attempt: int
    index: int
    params: dict[str, str] = {}
    inputs: list[File] = []
    stdin: str | None = None
    """A path in the job's folder."""

    missing: list[str] = []
    """Inputs with placeholders that nothing was submitted for. Unless they are in the job's folder, it fails."""

    checkpoint: Checkpoint | None = None
    absent: list[str] = []
    """What it needs of the shared folder, and is not there. It fails without being started."""

    origin: tuple[int, int] | None = None
    """A guest's job and attempt in the grid that it was submitted to."""


class Origin(Struct, frozen=True):
    """Whose guests are in the grid that they were submitted to."""

    owner: str
    application: int
    way: tuple[tuple[str, str], ...]
    """Each grid that they have left, and their owner there. A host vouches only for the last, to its token's user."""


class Seal(Struct):
    """The submitter's signature."""

    document: File
    signature: bytes
    certificates: str
    step: list[str]
    """The keys that lead to the step, through its sub-workflows."""


class Assignment(Frame, kw_only=True):
    """Jobs of one step. A worker ignores one whose sequence is not above the highest seen from its partition."""

    id: AssignmentId
    application: int
    owner: str
    template: Template
    tasks: list[Task]
    inputs: list[File] = []
    unpack: list[File] = []
    module: Build | None = None
    expected_seconds: float | None = None
    """How long each job has taken so far, if that is known."""

    key: bytes | None = None
    """For the template's `key_id`. The gateway adds it, so that it is never in the broker."""

    gang: Gang | None = None
    """For an MPI job, which is then its only task."""

    reservation: str | None = None
    """The one in whose room its jobs run."""

    guest: Guest | None = None
    """Of its jobs' shape. The worker repeats it in their loads."""

    shape: Shape | None = None
    """Only for a bridge: that of these jobs, as Overflow has it."""

    origin: Origin | None = None
    seal: Seal | None = None
    passes: bytes = b""
    """The gateway adds them: see `passes`."""

    @property
    def tenant(self) -> str:
        """The same only for jobs of one user of one grid."""
        return self.owner if self.origin is None else repr((self.owner, self.origin.way))

    def files(self) -> Iterator[File]:
        yield from (*self.inputs, *self.unpack)
        yield from (self.module.file,) if self.module else ()
        yield from (self.seal.document,) if self.seal else ()
        for task in self.tasks:
            yield from task.inputs
            yield from task.checkpoint.files if task.checkpoint else ()

    def job_ids(self) -> list[str]:
        return [job_id(self.application, task.job) for task in self.tasks]


class Stop(Frame, kw_only=True):
    """End these jobs as `cancelled`, or return them if they have not started. Those that have ended are unaffected."""

    assignment: AssignmentId
    jobs: list[int]


class Gauge(Frame, kw_only=True):
    """Tell the standing of each of these jobs that has not ended."""

    assignment: AssignmentId
    jobs: list[int]


class Vacate(Frame, kw_only=True):
    """Evict these loads, since their room is reserved, and return the jobs that have not started."""

    loads: list[int]
    within: Seconds
    """They are to be gone by then, and may use the time to save themselves."""

    reservation: str
    """Empty if they are guests that make way for the grid's own jobs, or are stranded."""


class Listen(Frame, kw_only=True):
    """Keep a port open for other workers, and try to reach these. What comes of it is in `Capacity.reach`."""

    seconds: Seconds = LISTEN_FOR
    probes: list[Probe] = []


class Wanted(Struct):
    key: int
    """The scheduler uses each for one shape only, even across its restarts."""

    shape: Shape
    """As the host is to see it, with `guest`."""

    count: int
    expected_seconds: float | None = None


class Overflow(Frame, kw_only=True):
    """To a bridge: all that cannot start here and may cross it, the most urgent first. It is sent again on the tick."""

    wanted: list[Wanted]


class Posting(Frame, kw_only=True):
    """A worker's whole part in a tree of masters. It is sent again on the tick; an empty one says to work here."""

    charter: Charter | None = None
    """If it is promoted."""

    seat: Seat | None = None
    """Of the master that it is to work for, or that its own grid is."""

    admitted: bool = False
    """That master has enrolled it."""

    dismissed: list[str] = []
    """The terms of the masters that it is to leave without finishing its jobs."""


class Acknowledgement(Frame, kw_only=True):
    """The report of this number is in the database."""

    report: int


class Urls(Frame, kw_only=True):
    """Addresses, for `resolve_address`, by hash or log name. All are empty while no warehouse is known."""

    request: int
    downloads: dict[str, str] = {}
    uploads: dict[str, str] = {}
    logs: dict[str, str] = {}
    mounts: dict[str, str] = {}
    mirrors: dict[str, dict[str, list[str]]] = {}
    """By purpose and then by name, the addresses at the other warehouses."""

    refused: dict[str, list[str]] = {}
    """By purpose, the names for which no good pass was shown."""

    def add(self, purpose: Purpose, name: str, addresses: list[str]) -> None:
        getattr(self, purpose)[name], *others = addresses
        if others:
            self.mirrors.setdefault(purpose, {})[name] = others

    def addresses(self, purpose: Purpose, name: str) -> list[str]:
        """In the order in which to try them."""
        first = getattr(self, purpose).get(name)
        return [first, *self.mirrors.get(purpose, {}).get(name, ())] if first else []


FromWorker = Hello | Capacity | Inventory | Report | SignUrls
Order = Assignment | Stop | Gauge | Acknowledgement | Terms | Vacate | Listen | Overflow | Posting
ToWorker = Welcome | Refusal | Heartbeat | Urls | Order
