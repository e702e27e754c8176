"""A *flock* is another grid that this one's jobs may run in, when they cannot start here."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

MAX_FLOCKS = 20
"""Each has a process."""

FLOCK_SPONSOR = "flock"
"""Stands for the join token of a bridge's machine. No token has such an id."""

_Names = Annotated[list[str], Meta(max_length=1000)]


class NewFlock(Struct, kw_only=True, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=2000, description="The other grid's address")]
    token: Annotated[str, Meta(max_length=4000, description="Of a user of the other grid. It is never shown again")]
    users: Annotated[_Names, Meta(description="Only these users' jobs go there; by default, everyone's")] | None = None
    plain_http: Annotated[bool, Meta(description="Accept http:// to another machine")] = False


class FlockState(StrEnum):
    STARTING = "starting"
    IDLE = "idle"
    BUSY = "busy"
    DRAINING = "draining"
    QUARANTINED = "quarantined"
    BROKEN = "broken"


class Flock(Struct, kw_only=True):
    name: Annotated[str, Meta(description="It is listed under this name among the workers")]
    url: str
    host: Annotated[str, Meta(description="The other grid's id")]
    host_user: Annotated[str, Meta(description="Whom the token stands for there")]
    users: Annotated[list[str], Meta(description="Only these users' jobs go there")] | None = None
    plain_http: bool = False
    added: datetime


class FlockStatus(Flock, kw_only=True):
    state: FlockState
    running: Annotated[int, Meta(description="How many jobs are running there")] = 0
    message: Annotated[str, Meta(description="Why it takes no jobs, if it does not")] | None = None
