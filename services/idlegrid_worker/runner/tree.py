"""What the runner asks of an operating system about one job's processes."""

from collections.abc import Collection
from typing import NamedTuple, Protocol


class Sample(NamedTuple):
    cpu_seconds: float = 0.0
    """Of those that have ended too."""

    memory: int = 0
    """What cannot be dropped and read again from a file."""

    processes: int = 0
    """Threads count too, where the system counts them against a limit."""

    shared: int = 0
    """The part of `memory` that is shared memory."""

    unnamed: int = 0
    """Disk in files that are open, but in no folder."""

    peak: int = 0
    """The most `memory` that the system's own record shows it to have held."""


class Tree(Protocol):
    """A job's process, and all that it starts. After `finish` it can be started again.

    If it is made with one capture for both streams, they share a pipe, and so stay in order.
    """

    status: int | None
    """Of the first process, once that has ended: its exit code, or the negated number of a signal."""

    alive: bool
    """Some process is left."""

    crashed: bool
    """Since `terminate`, some process was ended by something other than that."""

    stuck: bool
    """Some process could not be ended."""

    cpu_seconds: float
    peak_memory: int
    """These two are complete only after `finish`."""

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        """In the current folder. Raises JobError, or OSError if the machine is at fault."""

    def wait(self, seconds: float) -> str | None:
        """Passes output on, until something happens or the time is up. Returns the agent's order, if one came."""

    def suspend(self) -> None:
        """Returns once none of the processes runs."""

    def resume(self) -> None: ...

    def terminate(self) -> None:
        """Asks them all to end."""

    def finish(self) -> None:
        """Kills what is left, and passes on the last of the output."""

    def sample(self) -> Sample: ...

    def is_writing(self, paths: Collection[str]) -> bool:
        """Whether a process has one of these files, given by their real paths, open for writing."""
