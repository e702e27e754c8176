"""What the api, the grid-wide partition and the gateways say to each other about flocks."""

from datetime import datetime

from msgspec import Struct

from idlegrid_model.bridges import BridgeStatus
from idlegrid_model.flocks import Flock, FlockStatus
from idlegrid_model.identities import Enrol
from idlegrid_model.messages import Message
from idlegrid_model.requests import Request
from idlegrid_model.timing import TICK


class KeptFlock(Struct, kw_only=True):
    flock: Flock
    sealed_token: bytes
    nonce: str
    """The key and the token of its bridge come from this and the master key."""

    machine: str
    """The id that its bridge is enrolled under."""

    removed: datetime | None = None
    """It is kept until its bridge has brought the jobs home."""


class AddFlock(Request[FlockStatus]):
    """One that exists under that name is changed, and keeps its bridge's identity."""

    kept: KeptFlock
    enrolment: Enrol


class ListFlocks(Request[list[FlockStatus]]):
    pass


class RemoveFlock(Request[Flock]):
    name: str


class TendFlocks(Request[list[KeptFlock]]):
    """From a gateway, which is told of all flocks in return. Each key is a machine's id."""

    bridges: dict[str, BridgeStatus] = {}
    withdrawn: list[str] = []


class FlocksChanged(Message):
    """Also sent on the tick, while there are any."""

    lifetime = TICK
