"""Reads one workflow after another, until its standard input ends."""

import signal
import sys
import traceback
from contextlib import suppress

import msgspec

from idlegrid_api.drafts.frames import HEADER, Kind
from idlegrid_api.drafts.reading import encoded, read
from idlegrid_model.drafts import Written
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_DRAFT_SECONDS


class _Parent:
    def fetch(self, file: File) -> bytes | None:
        return self._ask(Kind.FILE, file)

    def check_modules(self, references: list[str]) -> None:
        self._ask(Kind.MODULES, references)

    def _ask(self, kind: Kind, question: object) -> bytes | None:
        _send(kind, msgspec.json.encode(question))
        kind, reply = _receive()
        if kind is Kind.REFUSED:
            raise InvalidError(reply.decode())
        return reply if kind is Kind.GRANTED else None


def main(memory: int) -> None:
    _limit_memory(memory)
    while True:
        _, request = _receive()
        # The api ends it sooner, unless the api has died.
        _end_after(2 * MAX_DRAFT_SECONDS)
        _send(*_answer(request))
        _end_after(0)


def _receive() -> tuple[Kind, bytes]:
    if not (header := sys.stdin.buffer.read(HEADER.size)):
        sys.exit()
    kind, length = HEADER.unpack(header)
    return Kind(kind), sys.stdin.buffer.read(length)


def _send(kind: Kind, body: bytes) -> None:
    sys.stdout.buffer.writelines([HEADER.pack(kind, len(body)), body])
    sys.stdout.buffer.flush()


def _answer(request: bytes) -> tuple[Kind, bytes]:
    try:
        return Kind.DRAFT, encoded(read(msgspec.json.decode(request, type=Written), _Parent()))
    except MemoryError:
        return Kind.OUT_OF_MEMORY, b""
    except Exception:
        return Kind.TRACEBACK, traceback.format_exc().encode(errors="replace")


def _limit_memory(memory: int) -> None:
    if sys.platform != "win32":
        import resource

        # macOS refuses, and so does a lower limit that is already in force.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


def _end_after(seconds: int) -> None:
    if sys.platform != "win32":
        signal.alarm(seconds)


if __name__ == "__main__":
    main(int(sys.argv[1]))
