"""Connections to the broker, and its library's errors as the grid's."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress

import aio_pika
from aio_pika.abc import AbstractConnection
from aio_pika.exceptions import CONNECTION_EXCEPTIONS, ChannelInvalidStateError
from yarl import URL

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime.brokers import Brokers

_BROKER_ERRORS = (*CONNECTION_EXCEPTIONS, ChannelInvalidStateError, TimeoutError, EOFError)

# The broker gives a frozen service up after three of these.
_HEARTBEAT_SECONDS = 5
# Shared among the nodes, so that one which hangs does not keep a service from the others for long.
_CONNECT_TIMEOUT = 10.0
_LEAST_CONNECT_TIMEOUT = 3.0
_CLOSE_TIMEOUT = 2.0


@contextmanager
def broker_errors() -> Iterator[None]:
    """Only around calls to the broker: its library raises types as common as RuntimeError, and so do our bugs."""
    task = asyncio.current_task()
    assert task is not None
    cancellations = task.cancelling()
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        # What waits on a channel that closes with no reason gets a bare Exception.
        if not isinstance(error, (*_BROKER_ERRORS, asyncio.CancelledError)) and type(error) is not Exception:
            raise
        # The library reports a silent broker as a cancellation, and may turn a real one into an ordinary error.
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError from error
        raise UnavailableError(repr(error)) from error
    # Python 3.11's wait_for, which the library uses, drops a cancellation that comes together with the answer.
    if task.cancelling() > cancellations:
        raise asyncio.CancelledError


async def dial(stack: AsyncExitStack, brokers: Brokers, name: str) -> tuple[URL, AbstractConnection]:
    """Connects to the first node that answers. Their order is drawn by chance, which spreads replicas over them."""
    timeout = max(_CONNECT_TIMEOUT / len(brokers.nodes), _LEAST_CONNECT_TIMEOUT)
    failures = []
    for node in random.sample(brokers.nodes, len(brokers.nodes)):
        try:
            return node, await connect(stack, node, name, timeout)
        except UnavailableError as error:
            failures.append(f"{node.host_port_subcomponent}: {error}")
    raise UnavailableError("; ".join(sorted(failures)))


async def connect(stack: AsyncExitStack, node: URL, name: str, timeout: float = _CONNECT_TIMEOUT) -> AbstractConnection:
    address = node.update_query(heartbeat=_HEARTBEAT_SECONDS, name=f"idlegrid {name}")
    with broker_errors():
        connection = await aio_pika.connect(address, timeout=timeout)
    stack.push_async_callback(_close, connection)
    return connection


async def _close(connection: AbstractConnection) -> None:
    with suppress(UnavailableError), broker_errors():
        await asyncio.wait_for(connection.close(), _CLOSE_TIMEOUT)
