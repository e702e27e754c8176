"""What becomes of a message that cannot be read, or that fails its handler."""

from datetime import UTC, datetime

import aio_pika
import structlog
from aio_pika.abc import AbstractIncomingMessage

from idlegrid_runtime import metrics, topology
from idlegrid_runtime.dialling import broker_errors
from idlegrid_runtime.link import Link
from idlegrid_runtime.logs import without_secrets

log = structlog.get_logger()

_CAUSE_LENGTH = 1000


async def park(link: Link, queue: str, incoming: AbstractIncomingMessage, error: Exception) -> None:
    """A message with a lifetime is only dropped: its sender has been told, or will send a newer one."""
    keep = incoming.expiration is None
    log.error("message parked" if keep else "message dropped", type=incoming.type, queue=queue, exc_info=error)
    metrics.REFUSED.inc()
    if keep:
        await link.publish(topology.DEAD_EXCHANGE, "kept.parked", _with_cause(queue, incoming, error))
    if not incoming.processed:
        with broker_errors():
            await incoming.ack()


def _with_cause(queue: str, incoming: AbstractIncomingMessage, error: Exception) -> aio_pika.Message:
    """A copy, because a rejection cannot say why."""
    return aio_pika.Message(
        incoming.body,
        headers={
            **incoming.headers,
            "parked-queue": queue,
            "parked-exchange": incoming.exchange or "",
            "parked-key": incoming.routing_key or "",
            "parked-at": datetime.now(UTC).isoformat(),
            "parked-cause": without_secrets(f"{type(error).__name__}: {error}")[:_CAUSE_LENGTH],
        },
        type=incoming.type,
        content_type=incoming.content_type,
        delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
    )
