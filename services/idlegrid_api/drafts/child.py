"""Reads one workflow after another, until its standard input ends."""

import signal
import sys
import traceback
from contextlib import suppress

import msgspec

from idlegrid_api.drafts.frames import HEADER, Kind
from idlegrid_api.drafts.reading import read
from idlegrid_model.drafts import Written
from idlegrid_model.limits import MAX_DRAFT_SECONDS


def main(memory: int) -> None:
    _limit_memory(memory)
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while header := requests.read(HEADER.size):
        # The api ends it sooner, unless the api has died.
        _end_after(2 * MAX_DRAFT_SECONDS)
        kind, answer = _answer(requests.read(HEADER.unpack(header)[1]))
        answers.writelines([HEADER.pack(kind, len(answer)), answer])
        answers.flush()
        _end_after(0)


def _answer(request: bytes) -> tuple[Kind, bytes]:
    try:
        return Kind.DRAFT, msgspec.json.encode(read(msgspec.json.decode(request, type=Written)))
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
