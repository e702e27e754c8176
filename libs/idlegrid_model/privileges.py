"""What each service may do on RabbitMQ and MongoDB. `idlegrid_runtime.topology` has the queues that are named here.

The broker enforces who declares, writes and reads what. It cannot see a message's type, and whoever may answer a
request can reach any queue. So it also vouches for the sender's user, and the recipient enforces `messages`.
"""

from dataclasses import dataclass

from idlegrid_model import booking, flock_messages, identities, messages, outlines, presence, storage
from idlegrid_model.messages import Message
from idlegrid_model.protocol import Listen, Overflow, Posting, Terms, Vacate

EXCHANGE = "idlegrid"


@dataclass(frozen=True, kw_only=True)
class Privileges:
    """In a name, * stands for anything. Every service also has those of COMMON."""

    messages: tuple[type[Message], ...] | None
    """What it may send, besides answers. None is anything."""

    sends_to: tuple[str, ...]
    """Recipients, as in routing keys."""

    hears: tuple[str, ...]
    """The recipients whose messages it may have routed to its queues."""

    owns: tuple[str, ...]
    """Queues and exchanges that it may declare, delete, write and read."""

    writes: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    monitors: bool = False
    """Whether it may read the management API's figures."""

    database: str = ""
    """What follows the prefix in the name of the only database that it may read and write; * is a warehouse's name."""


COMMON = Privileges(
    messages=(presence.Presence, presence.WhoIsThere),
    sends_to=("everyone",),
    hears=("everyone",),
    # Private queues, which the broker keeps every other connection out of.
    owns=("amq.gen-*",),
    writes=(EXCHANGE, "amq.default", "idlegrid.dead", "idlegrid.declared"),
    reads=(EXCHANGE,),
)

PRIVILEGES = {
    "api": Privileges(
        # It says who a request's caller is, and replays parked messages of any type.
        messages=None,
        sends_to=("partition.*", "scheduler", "warehouse.*", "warehouses"),
        hears=("watchers",),
        owns=("idlegrid.lock.parked",),
        # The broker tells a queue's depth only to those who have some right to it.
        writes=(
            *("idlegrid.partition.*", "idlegrid.scheduler", "idlegrid.warehouse.*"),
            *("idlegrid.grace.*", "idlegrid.discarded"),
        ),
        reads=("idlegrid.parked",),
        monitors=True,
    ),
    "coordinator": Privileges(
        # Its database is the truth, so there is nothing to keep from it.
        messages=None,
        sends_to=("partition.*", "scheduler", "gateway.*", "warehouse.*", "warehouses", "watchers"),
        hears=("partition.*", "scheduler"),
        # It declares and mends all that services share.
        owns=(
            *(EXCHANGE, "idlegrid.dead", "idlegrid.leases", "idlegrid.declared", "idlegrid.mending"),
            *("idlegrid.partition.*", "idlegrid.scheduler", "idlegrid.grace.*"),
            *("idlegrid.parked", "idlegrid.discarded"),
        ),
        database="coordinator",
    ),
    "scheduler": Privileges(
        messages=(
            booking.Census,
            messages.Orders,
            messages.Proposals,
            messages.RollCall,
            messages.Tick,
            outlines.Appraised,
            outlines.OutlineWanted,
            outlines.Planned,
        ),
        sends_to=("partition.*", "scheduler", "gateway.*"),
        hears=("scheduler",),
        owns=("idlegrid.scheduler", "idlegrid.mending"),
        reads=("idlegrid.leases",),
    ),
    "worker-gateway": Privileges(
        messages=(
            messages.Announcement,
            messages.GatewayLost,
            messages.Offers,
            messages.Reports,
            messages.SocketsClosed,
            messages.Undeliverable,
            identities.CheckTokens,
            identities.Enrol,
            flock_messages.TendFlocks,
        ),
        sends_to=("partition.*", "scheduler"),
        hears=("gateway.*",),
        owns=("idlegrid.lease.*",),
        writes=("idlegrid.grace.*", "idlegrid.leases"),
    ),
    "warehouse": Privileges(
        messages=(
            storage.Adopt,
            storage.FindDeleted,
            storage.FindReleased,
            storage.Survey,
        ),
        sends_to=("partition.*", "warehouse.*"),
        hears=("warehouse.*", "warehouses"),
        owns=("idlegrid.warehouse.*", "idlegrid.mending"),
        database="warehouse_*",
    ),
}

DECLARER = "coordinator"

_READERS = {"partition": "coordinator", "scheduler": "scheduler", "warehouse": "warehouse"}
_TYPES = {
    service: {kind.__name__ for kind in (*(COMMON.messages or ()), *privileges.messages)}
    for service, privileges in PRIVILEGES.items()
    if privileges.messages is not None
}


def user_name(grid: str, service: str) -> str:
    """On either server. Services know each other by these names."""
    return f"{grid}-{service}"


def reader_of(recipient: str) -> str | None:
    """The service whose lasting inbox takes this recipient's messages."""
    return _READERS.get(recipient.partition(".")[0])


def is_trusted(service: str | None) -> bool:
    return service in PRIVILEGES and service not in _TYPES


def may_send(service: str | None, type_name: str | None) -> bool:
    return is_trusted(service) or type_name in _TYPES.get(service or "", ())


def may_address(service: str, recipient: str) -> bool:
    allowed = (*PRIVILEGES[service].sends_to, *COMMON.sends_to)
    return recipient in allowed or f"{recipient.partition('.')[0]}.*" in allowed


def may_say(service: str | None, message: Message) -> bool:
    """For the types that several services send, each with contents of its own."""
    if isinstance(message, presence.Presence):
        return message.service == service
    if isinstance(message, messages.Orders) and not is_trusted(service):
        return all(isinstance(order, Overflow | Posting | Terms | Vacate | Listen) for _, order in message.orders)
    return True
