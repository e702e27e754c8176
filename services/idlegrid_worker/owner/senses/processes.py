"""The little that the probes read of Linux's processes."""

import contextlib
import os
from typing import NamedTuple

_KERNEL_THREAD = 0x00200000


class Process(NamedTuple):
    name: str
    parent: int
    in_kernel: bool
    ticks: int
    """Of CPU time, with that of the children that it has waited for."""

    nice: int


def process_ids(proc: str = "/proc") -> set[int]:
    return {int(name) for name in os.listdir(proc) if name.isdigit()}


def read_process(pid: int, proc: str = "/proc") -> Process | None:
    """None if it has gone."""
    try:
        with open(f"{proc}/{pid}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(1024).rpartition(b")")
        fields = tail.split(maxsplit=17)
        name, flags = head.partition(b"(")[2].decode(errors="replace"), int(fields[6])
        return Process(
            name, int(fields[1]), bool(flags & _KERNEL_THREAD), sum(map(int, fields[11:15])), int(fields[16])
        )
    except (OSError, IndexError):
        return None


def is_descendant(pid: int) -> bool:
    """Of this process. Runners adopt their jobs' orphans, so that holds for all of a job."""
    while pid > 1 and (process := read_process(pid)):
        if (pid := process.parent) == os.getpid():
            return True
    return False


def open_files(pid: int) -> dict[str, str]:
    """By descriptor. Those of another account's process cannot be seen."""
    files = {}
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                files[descriptor] = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return files
