"""Opening a connection, and keeping a session alive."""

import hashlib
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.files import Sha256
from idlegrid_model.formats import Format
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol.capacity import Ad, Capacity
from idlegrid_model.protocol.frames import Count, Frame, Partition

PROTOCOL_VERSION = 1
PROTOCOL = Format("the worker's protocol", current=PROTOCOL_VERSION, oldest=1)

CLOSE_REFUSED = 4400
"""The WebSocket close code with which a gateway turns a worker away for good; the reason is in the frame."""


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
