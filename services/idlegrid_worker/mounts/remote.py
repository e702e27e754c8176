"""A file system's calls to the client, by way of the agent. Threads may share it."""

import contextlib
import errno
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import msgspec
from msgspec import msgpack

from idlegrid_model.mount_calls import CALL_ID_BYTES, Answer, Call
from idlegrid_worker.mounts import LENGTH_BYTES

T = TypeVar("T")

PATIENCE_AT_THE_END = 3.0
"""For a client that says nothing, once the job is to end. Until then there is no limit."""

_LOOK_EVERY = 0.1


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Remote:
    def __init__(self, agent: socket.socket, on_gone: Callable[[], object]) -> None:
        self.job_is_ending = False
        self._job_is_stopped = False
        self._agent = agent
        self._on_gone = on_gone
        self._prefix = os.urandom(CALL_ID_BYTES // 2)
        self._numbers = itertools.count()
        self._unanswered: dict[bytes, Future[bytes]] = {}
        self._silent_since = 0.0
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, call: Call, answer: type[T]) -> T:
        return self.result(self.send(call), answer)

    def do(self, call: Call) -> None:
        self.ask(call, type(None))

    def send(self, call: Call) -> Future[bytes]:
        body, future = msgpack.encode(call), Future[bytes]()
        with self._sending:
            id = self._prefix + next(self._numbers).to_bytes(CALL_ID_BYTES // 2)
            if not self._unanswered:
                self._silent_since = time.monotonic()
            self._unanswered[id] = future
            self._agent.sendall((len(id) + len(body)).to_bytes(LENGTH_BYTES) + id + body)
        return future

    def result(self, future: Future[bytes], kind: type[T]) -> T:
        """Raises OSError."""
        try:
            answer = msgpack.decode(self._wait_for(future), type=Answer)
            if answer.error:
                raise failure(getattr(errno, answer.error, errno.EIO) if answer.error.isupper() else errno.EIO)
            return msgpack.decode(answer.value, type=kind)
        except msgspec.DecodeError:
            raise failure(errno.EIO) from None

    def _wait_for(self, future: Future[bytes]) -> bytes:
        while True:
            with contextlib.suppress(TimeoutError):
                return future.result(_LOOK_EVERY)
            is_over = self.job_is_ending or self._job_is_stopped
            if is_over and time.monotonic() > self._silent_since + PATIENCE_AT_THE_END:
                raise OSError(errno.EIO, "no client was serving it")

    def _listen(self) -> None:
        with contextlib.suppress(OSError), self._agent.makefile("rb") as frames:
            while header := frames.read(LENGTH_BYTES):
                if not (frame := frames.read(int.from_bytes(header))):
                    self._job_is_stopped = True
                elif future := self._unanswered.pop(frame[:CALL_ID_BYTES], None):
                    self._silent_since = time.monotonic()
                    future.set_result(frame[CALL_ID_BYTES:])
        self._on_gone()
