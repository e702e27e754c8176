"""Finds quorum queues that will never have a leader, and makes them anew.

Killed within half a second of making a quorum queue, RabbitMQ 4.2 comes back with that queue leaderless for good.
Declaring it still succeeds, while publishing and consuming hang. It never held a message, so none is lost with it.
Should a queue only be slow, the loss is that of a wiped broker.
"""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress

import structlog
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime import topology
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.dialling import broker_errors, connect, dial
from idlegrid_runtime.topology import QueuePlan

log = structlog.get_logger()

# Together, far longer than an election.
_ROUNDS = 5
_ROUND_SECONDS = 3.0
_MENDING_TIMEOUT = 90.0


async def probe(connection: AbstractConnection, plan: QueuePlan) -> None:
    """Returns once the queue has shown that it works. A message that it hands over meanwhile goes back."""
    channel = await connection.channel(publisher_confirms=False)
    queue = await channel.declare_queue(plan.name, passive=True)
    if not queue.declaration_result.message_count:
        await channel.set_qos(1)
        await queue.consume(_ignore, arguments={"x-priority": -1})
    await channel.close()


async def mend(brokers: Brokers, name: str, suspects: Iterable[QueuePlan]) -> None:
    """Does nothing while another service is at it."""
    plans = list({plan.name: plan for plan in suspects}.values())
    async with AsyncExitStack() as stack:
        with suppress(UnavailableError), broker_errors():
            async with asyncio.timeout(_MENDING_TIMEOUT):
                node, connection = await dial(stack, brokers, f"{name} mender")
                channel = await connection.channel()
                # Two services that deleted one queue could leave it so that it can never be declared again.
                lock = await channel.declare_queue(topology.MENDING_LOCK, exclusive=True)
                # The broker closes a connection that still waits for a queue when that is deleted.
                async with AsyncExitStack() as probing:
                    leaderless = await _find_leaderless(await connect(probing, node, f"{name} prober"), channel, plans)
                await asyncio.gather(*(_delete(connection, plan) for plan in leaderless))
                for plan in leaderless:
                    await topology.declare(channel, plan)
                    log.error("leaderless queue made anew", queue=plan.name, broker=node.host_port_subcomponent)
                await lock.delete(if_unused=False, if_empty=False)


async def _find_leaderless(
    connection: AbstractConnection, channel: AbstractChannel, plans: list[QueuePlan]
) -> list[QueuePlan]:
    """A round counts only if the broker then shows that it works, so a frozen one, or a minority, loses no queue."""
    silent = {plan.name: plan for plan in plans}
    probes: list[asyncio.Task[None]] = []

    async def acquit(plan: QueuePlan) -> None:
        with suppress(UnavailableError), broker_errors():
            await probe(connection, plan)
        silent.pop(plan.name, None)

    try:
        for _ in range(_ROUNDS):
            if not silent:
                break
            # Afresh, because an earlier probe may be waiting for a leader that has since been replaced.
            latest = [asyncio.create_task(acquit(plan)) for plan in silent.values()]
            probes += latest
            await asyncio.wait(latest, timeout=_ROUND_SECONDS)
            await (await channel.declare_queue(exclusive=True)).delete()
        return list(silent.values())
    finally:
        for task in probes:
            task.cancel()


async def _delete(connection: AbstractConnection, plan: QueuePlan) -> None:
    """On a channel of its own: the broker waits five seconds for a leader before it deletes by force."""
    await (await connection.channel()).queue_delete(plan.name)


async def _ignore(message: AbstractIncomingMessage) -> None:
    pass
