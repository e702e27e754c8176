"""From a worker's frame to the answer. A worker sends a call again if it lost its socket before the answer came."""

import errno
import os
import threading

import msgspec
from msgspec import msgpack

from idlegrid._mounts.folder import ServedFolder
from idlegrid_model.mount_calls import CALL_ID_BYTES, MARK_BYTES, Answer, Call, Change

_ANSWERS_KEPT = 50_000
_BODY = CALL_ID_BYTES + MARK_BYTES
_NOTHING = msgspec.Raw(msgpack.encode(None))

_decoder: msgpack.Decoder[Call] = msgpack.Decoder(Call)


class Answers:
    """Threads may share it."""

    def __init__(self, folder: ServedFolder) -> None:
        self.mark = os.urandom(MARK_BYTES)
        self._folder = folder
        self._given: dict[bytes, bytes] = {}
        """To the latest changes."""

        self._lock = threading.Lock()

    def to(self, frame: bytes) -> bytes:
        id, first_mark = frame[:CALL_ID_BYTES], frame[CALL_ID_BYTES:_BODY]
        try:
            call = _decoder.decode(frame[_BODY:])
        except (msgspec.DecodeError, ValueError, RecursionError):
            return id + msgpack.encode(Answer("ENOSYS", _NOTHING))
        if not isinstance(call, Change):
            return id + self._answer(call, may_be_done=False)
        with self._lock:
            if id not in self._given:
                self._given[id] = self._answer(call, may_be_done=first_mark != self.mark)
            answer = self._given[id]
            if len(self._given) > _ANSWERS_KEPT:
                self._given = dict(list(self._given.items())[_ANSWERS_KEPT // 2 :])
        return id + answer

    def _answer(self, call: Call, *, may_be_done: bool) -> bytes:
        folder = self._folder
        try:
            value = folder.change(call, may_be_done=may_be_done) if isinstance(call, Change) else folder.answer(call)
            return msgpack.encode(Answer("", msgspec.Raw(msgpack.encode(value))))
        except OSError as error:
            return msgpack.encode(Answer(errno.errorcode.get(error.errno or 0, "EIO").removeprefix("WSA"), _NOTHING))
        except (OverflowError, ValueError, RecursionError):
            return msgpack.encode(Answer("EINVAL", _NOTHING))
