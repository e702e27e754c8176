"""Puts many ranks' output into one log, with their lines whole."""

import os

from idlegrid_model.limits import KIB
from idlegrid_worker.runner.files.streams import Capture, spooled_size
from idlegrid_worker.runner.messages import Output, Rank

LONGEST_LINE = 64 * KIB


def whole_lines(data: bytes) -> int:
    """How much of it can be passed on. A progress bar ends its lines with a carriage return."""
    end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    return end if len(data) - end < LONGEST_LINE else len(data)


class JointLog(Capture):
    """The leader's agent adds the other workers' lines to the same file."""

    opening = os.O_WRONLY | os.O_CREAT | os.O_APPEND

    def __init__(self, spool: str, name: str) -> None:
        super().__init__(spool, name, always_spooled=True)

    @property
    def stored(self) -> int:
        return spooled_size(self._spool, self._name)


class RankLog(Capture):
    """One rank's stream, on its way to the joint log and perhaps to a file of its own."""

    def __init__(self, joint: Capture, own: Capture | None, *, is_alone: bool) -> None:
        self._joint = joint
        self._own = own
        self._is_alone = is_alone
        self._held = b""

    def add(self, data: bytes) -> None:
        if self._own:
            self._own.add(data)
        data = self._held + data
        end = len(data) if self._is_alone else whole_lines(data)
        self._held = data[end:]
        self._joint.add(data[:end])

    def complete(self) -> None:
        held, own, self._held, self._own = self._held, self._own, b"", None
        if own:
            own.finish()
        self._joint.add(held)


def own_file(rank: Rank, stream: str) -> str:
    """In the spool."""
    return f"{stream}.{rank['number']}"


def add_own_files(ranks: list[Rank], spool: str, outputs: list[Output]) -> None:
    os.makedirs(spool, exist_ok=True)
    for rank in ranks:
        for stream, path in rank["streams"].items():
            with open(source := f"{spool}/{own_file(rank, stream)}", "ab") as file:
                size = file.tell()
            os.rename(source, f"{spool}/{len(outputs)}")
            outputs.append((path, size, False))
