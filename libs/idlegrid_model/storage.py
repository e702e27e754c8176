"""The messages to, from and between warehouses."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.messages import Message
from idlegrid_model.requests import Request

DEFAULT_COPIES = 2

OMITTED_FROM_BACKUP = "omitted.txt"
"""In a warehouse's backup: the hashes of the pinned files that it lacks, one on each line."""


class WarehouseStatus(Struct, kw_only=True):
    """One warehouse. Its figures are zero while it does not answer."""

    name: str
    answers: bool
    stopped: Annotated[bool, Meta(description="It does not answer because it was told to stop")] = False
    problem: Annotated[str, Meta(description="Why it does not answer, or cannot store files")] = ""
    storage: Literal["folder", "s3", "unknown"] = "unknown"
    files: int = 0
    bytes: int = 0
    free_bytes: Annotated[int, Meta(description="On the disk of its folder, which every upload passes through")] = 0
    full: Annotated[bool, Meta(description="Whether it has just had to refuse a file for lack of room")] = False
    short_of_copies: Annotated[int, Meta(description="Its pinned files that have fewer copies than they should")] = 0
    lost: Annotated[int, Meta(description="Its pinned files of which no warehouse that answers has a good copy")] = 0
    stray: Annotated[int, Meta(description="Files that its catalogue cannot account for, and never collects")] = 0
    repairing: Annotated[bool, Meta(description="Whether a repair that was asked for is still under way")] = False
    repaired_without: Annotated[str, Meta(description="Whose copies its last such repair did not count")] = ""
    left_short: Annotated[int, Meta(description="The files that that repair left with too few copies")] = 0
    repaired: Annotated[int, Meta(description="Copies that repair has brought to it since it started")] = 0
    rotten: Annotated[int, Meta(description="Damaged copies that it has found since it started")] = 0


class Peer(Struct, frozen=True):
    """Another warehouse, as one remembers it."""

    name: str
    generation: str = ""
    """Changes when it has lost its files or its catalogue."""

    stopped: bool = False
    gone: bool = False
    """It has been away for so long that its copies no longer count."""


class Holdings(Struct, omit_defaults=True):
    """Of the files that a warehouse was asked about, it has a good copy of all that are not listed here."""

    missing: list[str] = []
    pending: list[str] = []
    """Being copied or checked: ask again."""

    refusal: str = ""
    """Why a copy that was asked for could not be made."""

    peers: list[Peer] = []


class Description(Struct):
    status: WarehouseStatus
    peers: list[Peer]


# From other services.


class DescribeWarehouse(Request[Description]):
    pass


class Repair(Request[None]):
    """Begin to check every file, and to restore every copy."""

    without: str = ""
    """A warehouse whose copies do not count, because it is about to be retired."""


class Forget(Request[None]):
    """That warehouse will not come back."""

    name: str


class Locate(Request[Holdings]):
    """Whether the owner could read this file there."""

    owner: str
    sha256: str


class MeasureLog(Request[int]):
    name: str


class MeasureStored(Request[int]):
    """How many bytes there count towards the user's quota."""

    user: str


class FindMissing(Request[list[str]]):
    """Answers with the hashes that the owner does not have there."""

    owner: str
    hashes: list[str]


class Pin(Request[Holdings]):
    """Keep these files until the holder, an application, a checkpoint or a module's build, is released."""

    owner: str
    holder: str
    hashes: list[str]
    jobs: list[int] = []
    """For outputs and streams, the job that each hash belongs to. A hash may then be listed more than once."""

    replicas: int | None = None
    """How many warehouses must have each file. None: the grid's default."""

    sources: dict[str, str] = {}
    """For each file that is to be copied first, a warehouse in which the owner has it."""


class TopUp(Request[None]):
    """These files were pinned with fewer copies than they should have."""

    hashes: list[str]


class Release(Message):
    """An application, or some of its jobs, have been deleted: drop their pins and live logs."""

    # Shorter than the time for which a deleted application's holder is never used again.
    lifetime = 3600.0

    holder: str
    application: int
    jobs: tuple[int, int] | None = None
    """The first job, and the one after the last. None: the whole application."""


class Unpin(Message):
    """These checkpoints have been superseded, or their jobs need them no more."""

    lifetime = Release.lifetime

    holders: list[str]


class Prune(Message):
    """These jobs have their results for good: drop their pins, but for the hashes that are listed with each."""

    lifetime = Release.lifetime

    holder: str
    keep: dict[int, list[str]]


class FindReleased(Request[list[str]]):
    """To the partition of the holders, which answers with those that hold nothing any more.

    It heals a lost Release, and frees what was pinned for a request that then failed. A holder that is being made
    right now may be among the answers, so ask only about old pins, and drop none that was renewed since asking.
    """

    holders: dict[str, float]
    """Each with the time of its latest pin, in seconds since 1970."""


class FindDeleted(Request[list[int]]):
    """To the partition of the applications, which answers with those whose live logs may go."""

    applications: dict[int, float]
    """Each with the time at which its latest log was begun, in seconds since 1970."""


# Between warehouses.


class Surveyed(Struct):
    generation: str
    copies: dict[str, str]
    """For each good copy, a digest of its pins and owners."""

    pending: list[str]


class Survey(Request[Surveyed]):
    """With no hashes, it asks only whether the warehouse works."""

    hashes: list[str] = []


class FilePin(Struct, frozen=True, array_like=True):
    sha256: str
    holder: str
    job: int | None
    replicas: int | None
    at: float
    payer: str = ""
    """Towards whose quota it counts."""


class Adopted(Struct):
    holdings: Holdings
    released: list[Release]
    """Releases of some of those pins, which the sender has missed."""


class Adopt(Request[Adopted]):
    """Keep these files too, with their owners and pins."""

    sources: dict[str, str]
    owners: dict[str, list[str]]
    pins: list[FilePin]
