"""The runner's end of its socket to the agent."""

import marshal
import os

from idlegrid_worker.runner.messages import HEADER_BYTES, Reply, Request, pack

CHANNEL = 0


class AgentGoneError(Exception):
    """The agent has closed its end, or died."""


def receive() -> Request | str:
    """Reads no further than one message, so that polling the descriptor tells whether there is another."""
    message: Request | str = marshal.loads(_read(int.from_bytes(_read(HEADER_BYTES))))
    return message


def send(reply: Reply) -> None:
    data = memoryview(pack(reply))
    try:
        while data:
            data = data[os.write(CHANNEL, data) :]
    except OSError:
        raise AgentGoneError from None


def _read(count: int) -> bytes:
    chunks = []
    while count:
        try:
            chunks.append(os.read(CHANNEL, count))
        except OSError:
            raise AgentGoneError from None
        if not chunks[-1]:
            raise AgentGoneError
        count -= len(chunks[-1])
    return b"".join(chunks)
