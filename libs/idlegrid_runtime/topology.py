"""Every exchange, queue and binding on the broker.

A routing key is `kept.RECIPIENT` or `fleeting.RECIPIENT`. A kept message that fails its handler is parked for
an operator. A fleeting one has a lifetime, and is discarded when it expires or fails.

Every queue but the private ones is a quorum queue, so none depends on one node of a cluster. RabbitMQ gives each three
members, and counts a node that is away among them.

`idlegrid_model.privileges` says which service may do what with each.
"""

from dataclasses import dataclass, field, replace

from aio_pika import ExchangeType, Message
from aio_pika.abc import AbstractChannel, AbstractQueue
from pamqp.common import FieldTable

from idlegrid_model import privileges, routes
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.routes import Grace, Route

EXCHANGE = privileges.EXCHANGE
DEAD_EXCHANGE = "idlegrid.dead"
LEASE_EXCHANGE = "idlegrid.leases"
PARKED_QUEUE = "idlegrid.parked"
MENDING_LOCK = "idlegrid.mending"
REPLY_QUEUE = "amq.rabbitmq.reply-to"
DECLARED_EXCHANGE = "idlegrid.declared"
"""It leads nowhere. It is declared last, and so shows that all the rest is there."""

_QUORUM: FieldTable = {"x-queue-type": "quorum"}
_PRIVATE_RECIPIENTS = (routes.EVERYONE.recipient, routes.WATCHERS.recipient, routes.gateway("").recipient)


@dataclass(frozen=True)
class QueuePlan:
    name: str
    arguments: FieldTable = field(default_factory=dict)
    bindings: tuple[tuple[str, str], ...] = ()
    """Pairs of an exchange and a key."""

    private: bool = False
    """It belongs to one connection, and goes with it."""

    @property
    def is_lasting(self) -> bool:
        """Whether the next link will want this very queue again."""
        return not self.private and "x-expires" not in self.arguments


def routing_key(route: Route, *, fleeting: bool) -> str:
    return f"{'fleeting' if fleeting else 'kept'}.{route.recipient}"


def is_for_private_queues(exchange: str, key: str) -> bool:
    return exchange == EXCHANGE and key.partition(".")[2].startswith(_PRIVATE_RECIPIENTS)


def exchange_for(route: Route) -> str:
    return EXCHANGE if route.through is None else grace_name(route.through)


def grace_name(grace: Grace) -> str:
    """Of both the exchange and its queue. A queue's arguments cannot change, so its TTL is in its name."""
    return f"idlegrid.grace.{grace.value}s"


def partition_inbox(number: int) -> QueuePlan:
    shared = () if number == GRID_PARTITION else (routes.USER_PARTITIONS,)
    return _inbox(routes.partition(number), *shared, single_consumer=True)


def scheduler_inbox() -> QueuePlan:
    plan = _inbox(routes.SCHEDULER, single_consumer=True)
    return replace(plan, bindings=(*plan.bindings, (LEASE_EXCHANGE, "")))


def warehouse_inbox(name: str) -> QueuePlan:
    return _inbox(routes.warehouse(name), routes.WAREHOUSES, single_consumer=False)


def private_inbox(*recipients: Route) -> QueuePlan:
    return QueuePlan("", {"x-dead-letter-exchange": DEAD_EXCHANGE}, _bindings(recipients), private=True)


def lease_queue(incarnation: str) -> QueuePlan:
    """One message. Once its consumer is gone it goes to the scheduler, and after a grace to the partitions."""
    return QueuePlan(
        f"idlegrid.lease.{incarnation}",
        {
            **_dead_letters_to(LEASE_EXCHANGE),
            "x-dead-letter-routing-key": routing_key(routes.USER_PARTITIONS, fleeting=False),
            "x-delivery-limit": 0,
            # For a gateway that dies between publishing and consuming; a message that is held does not expire.
            "x-message-ttl": 10_000,
            "x-expires": 120_000,
        },
    )


async def declare(channel: AbstractChannel, plan: QueuePlan) -> AbstractQueue:
    queue = await channel.declare_queue(
        plan.name, durable=not plan.private, exclusive=plan.private, arguments=plan.arguments
    )
    for exchange, key in plan.bindings:
        await queue.bind(exchange, key)
    return queue


async def declare_shared(channel: AbstractChannel) -> None:
    """No service sends before this is done, so that no message is lost to the order in which they start."""
    for name in (EXCHANGE, DEAD_EXCHANGE):
        await channel.declare_exchange(name, ExchangeType.TOPIC, durable=True)
    for name in (LEASE_EXCHANGE, *map(grace_name, Grace)):
        await channel.declare_exchange(name, ExchangeType.FANOUT, durable=True)
    for plan in shared_queues():
        await declare(channel, plan)
    await channel.declare_exchange(DECLARED_EXCHANGE, ExchangeType.FANOUT, durable=True)


async def check_declared(confirming: AbstractChannel) -> None:
    """By publishing, since a passive declaration needs the right to configure in some of RabbitMQ's releases."""
    exchange = await confirming.get_exchange(DECLARED_EXCHANGE, ensure=False)
    await exchange.publish(Message(b""), "", mandatory=False)


def shared_queues() -> list[QueuePlan]:
    """Each after those that it dead-letters to: the broker retries an unroutable dead letter only after 3 minutes."""
    inboxes = [*map(partition_inbox, range(GRID_PARTITION + 1)), scheduler_inbox()]
    return [*_dead_ends(), *inboxes, *map(_grace_queue, Grace)]


def unconsumed_queues() -> list[QueuePlan]:
    return [*_dead_ends(), *map(_grace_queue, Grace)]


def _dead_ends() -> list[QueuePlan]:
    return [
        QueuePlan(PARKED_QUEUE, {**_QUORUM, "x-delivery-limit": -1}, ((DEAD_EXCHANGE, "kept.#"),)),
        QueuePlan("idlegrid.discarded", {**_QUORUM, "x-message-ttl": 0}, ((DEAD_EXCHANGE, "fleeting.#"),)),
    ]


def _inbox(*recipients: Route, single_consumer: bool) -> QueuePlan:
    return QueuePlan(
        f"idlegrid.{recipients[0].recipient}",
        {**_dead_letters_to(DEAD_EXCHANGE), "x-delivery-limit": -1, "x-single-active-consumer": single_consumer},
        _bindings(recipients),
    )


def _grace_queue(grace: Grace) -> QueuePlan:
    """An expired message keeps its routing key, and so reaches the recipient that it was sent to."""
    arguments: FieldTable = {**_dead_letters_to(EXCHANGE), "x-message-ttl": grace.value * 1000, "x-delivery-limit": -1}
    exchanges = (grace_name(grace), LEASE_EXCHANGE) if grace is Grace.LONG else (grace_name(grace),)
    return QueuePlan(grace_name(grace), arguments, tuple((exchange, "") for exchange in exchanges))


def _dead_letters_to(exchange: str) -> FieldTable:
    # Without reject-publish the broker silently falls back to at-most-once.
    return {
        **_QUORUM,
        "x-dead-letter-exchange": exchange,
        "x-dead-letter-strategy": "at-least-once",
        "x-overflow": "reject-publish",
    }


def _bindings(recipients: tuple[Route, ...]) -> tuple[tuple[str, str], ...]:
    return tuple((EXCHANGE, f"*.{route.recipient}") for route in recipients)
