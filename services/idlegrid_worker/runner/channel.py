"""The runner's end of its socket to the agent."""

import marshal
import os
from collections.abc import Callable
from functools import partial

from idlegrid_worker.runner.messages import HEADER_BYTES, Cue, Reply, Request, pack

CHANNEL = 0

_read_some: Callable[[int], bytes] = partial(os.read, CHANNEL)
_write_some: Callable[[memoryview], int] = partial(os.write, CHANNEL)


class AgentGoneError(Exception):
    """The agent has closed its end, or died."""


def use(read_some: Callable[[int], bytes], write_some: Callable[[memoryview], int]) -> None:
    """For Windows, where a socket is not a file."""
    global _read_some, _write_some
    _read_some, _write_some = read_some, write_some


def receive() -> Request | Cue | str:
    """Reads no further than one message, so that polling the descriptor tells whether there is another."""
    message: Request | Cue | str = marshal.loads(_read(int.from_bytes(_read(HEADER_BYTES))))
    return message


def send(reply: Reply) -> None:
    data = memoryview(pack(reply))
    try:
        while data:
            data = data[_write_some(data) :]
    except OSError:
        raise AgentGoneError from None


def _read(count: int) -> bytes:
    chunks = []
    while count:
        try:
            chunks.append(_read_some(count))
        except OSError:
            raise AgentGoneError from None
        if not chunks[-1]:
            raise AgentGoneError
        count -= len(chunks[-1])
    return b"".join(chunks)
