"""From a worker's frame to the answer. Calls may come again, or from an attempt that has been replaced."""

import errno
import os
import threading
from typing import TypeVar

import msgspec
from msgspec import msgpack

from idlegrid._mounts.folder import ServedFolder
from idlegrid_model.mount_calls import CALL_ID_BYTES, CALLER, MARK_BYTES, Answer, Call, Change

K = TypeVar("K")
V = TypeVar("V")

_MOST_KEPT = 50_000
_CALLER = CALL_ID_BYTES + MARK_BYTES
_BODY = _CALLER + CALLER.size
_NOTHING = msgspec.Raw(msgpack.encode(None))

_decoder: msgpack.Decoder[Call] = msgpack.Decoder(Call)


class Answers:
    """Threads may share it."""

    def __init__(self, folder: ServedFolder) -> None:
        self.mark = os.urandom(MARK_BYTES)
        self._folder = folder
        self._given: dict[bytes, bytes] = {}
        """To the latest changes."""

        self._attempts: dict[tuple[int, int], int] = {}
        """The latest of each job that has had several."""

        self._lock = threading.Lock()

    def to(self, frame: bytes) -> bytes:
        id, first_mark = frame[:CALL_ID_BYTES], frame[CALL_ID_BYTES:_CALLER]
        try:
            call = _decoder.decode(frame[_BODY:])
        except (msgspec.DecodeError, ValueError, RecursionError):
            return id + _refusal("ENOSYS")
        application, job, attempt = CALLER.unpack_from(frame, _CALLER)
        if attempt > self._attempts.get((application, job), 1):
            with self._lock:
                _keep(self._attempts, (application, job), max(attempt, self._attempts.get((application, job), 1)))
        if not isinstance(call, Change):
            return id + self._answer(call, may_be_done=False)
        with self._lock:
            # Its worker was given up for lost, and does not know yet.
            if attempt < self._attempts.get((application, job), 1):
                return id + _refusal("ESTALE")
            if id not in self._given:
                _keep(self._given, id, self._answer(call, may_be_done=first_mark != self.mark))
            return id + self._given[id]

    def _answer(self, call: Call, *, may_be_done: bool) -> bytes:
        folder = self._folder
        try:
            value = folder.change(call, may_be_done=may_be_done) if isinstance(call, Change) else folder.answer(call)
            return msgpack.encode(Answer("", msgspec.Raw(msgpack.encode(value))))
        except OSError as error:
            return _refusal(errno.errorcode.get(error.errno or 0, "EIO").removeprefix("WSA"))
        except (OverflowError, ValueError, RecursionError):
            return _refusal("EINVAL")


def _refusal(error: str) -> bytes:
    return msgpack.encode(Answer(error, _NOTHING))


def _keep(latest: dict[K, V], key: K, value: V) -> None:
    if len(latest) >= _MOST_KEPT:
        for old in list(latest)[: _MOST_KEPT // 2]:
            del latest[old]
    latest[key] = value
