"""The messages to, from and between warehouses."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.messages import Message
from idlegrid_model.requests import Request


class WarehouseStatus(Struct, kw_only=True):
    """One warehouse. Its figures are zero while it does not answer."""

    name: str
    answers: bool
    problem: Annotated[str, Meta(description="Why it does not answer, or cannot store files")] = ""
    storage: Literal["folder", "s3", "unknown"] = "unknown"
    files: int = 0
    bytes: int = 0
    free_bytes: Annotated[int, Meta(description="On the disk of its folder, which every upload passes through")] = 0
    full: Annotated[bool, Meta(description="Whether it has just had to refuse a file for lack of room")] = False
    short_of_copies: Annotated[int, Meta(description="Its pinned files that have fewer copies than they should")] = 0
    lost: Annotated[int, Meta(description="Its pinned files of which no warehouse that answers has a good copy")] = 0
    repaired: Annotated[int, Meta(description="Copies that repair has brought to it since it started")] = 0
    rotten: Annotated[int, Meta(description="Damaged copies that it has found since it started")] = 0


class DescribeWarehouse(Request[WarehouseStatus]):
    pass


class FindMissing(Request[list[str]]):
    """Answers with the hashes that the owner does not have there."""

    owner: str
    hashes: list[str]


class Pin(Request[list[str]]):
    """Keep these files until the holder, an application or a module's build, is released. Answers as FindMissing."""

    owner: str
    holder: str
    hashes: list[str]
    jobs: list[int] = []
    """For outputs and streams, the job that each hash belongs to. A hash may then be listed more than once."""

    replicas: int | None = None
    """How many warehouses must have each file. None: the grid's default."""


class Release(Message):
    """An application, or some of its jobs, have been deleted: drop their pins and live logs."""

    # Shorter than the time for which a deleted application's holder is never used again.
    lifetime = 3600.0

    holder: str
    application: int
    jobs: tuple[int, int] | None = None
    """The first job, and the one after the last. None: the whole application."""


class FindReleased(Request[list[str]]):
    """To the partition of the holders, which answers with those that hold nothing any more.

    It heals a lost Release, and frees what was pinned for a request that then failed. A holder that is being made
    right now may be among the answers, so ask only about old pins, and drop none that was renewed since asking.
    """

    holders: dict[str, float]
    """Each with the time of its latest pin, in seconds since 1970."""
