"""What a worker is, and what it has room for."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.affinity import MAX_FILES_TOLD
from idlegrid_model.bridges import MAX_SHAPES_ASKED, BridgeKind, Room
from idlegrid_model.limits import MAX_ATTRIBUTES, MAX_CPUS
from idlegrid_model.promotions import Station
from idlegrid_model.protocol.frames import Attributes, Count, Frame, Partition, Seconds
from idlegrid_model.reach import Reachability
from idlegrid_model.shapes import Guest
from idlegrid_model.states import WorkerState

READINGS = ("LoadAvg", "TotalLoadAvg", "KeyboardIdle")
"""The attributes that change from moment to moment."""

ANY_DISK = 2**60
"""What a worker that does not say is taken to have."""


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
