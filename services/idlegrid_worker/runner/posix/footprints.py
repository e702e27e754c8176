"""What a job's processes hold, from Linux's /proc."""

import contextlib
import os
import stat
import sys
from typing import NamedTuple

from idlegrid_model.limits import MIB
from idlegrid_worker.runner.files.disk import footprint
from idlegrid_worker.runner.posix.descendants import Process
from idlegrid_worker.runner.tree import Sample

assert sys.platform != "win32"

# A child of vfork is its parent's memory over again, and has had hardly a page fault of its own.
_FAULTS_OF_VFORK = 16


class _Memory(NamedTuple):
    private: int = 0
    swapped: int = 0
    shared: int = 0
    from_files: int = 0


def sample(processes: list[Process], far_folders: tuple[str, ...] = ()) -> tuple[Sample, int]:
    """Also the most that one of them has mapped from files."""
    own = [each for each in processes if not each.is_fork or each.faults > _FAULTS_OF_VFORK]
    whole = {each.pid: _read(each.pid, "status", b"RssAnon", b"VmSwap", b"RssShmem", b"RssFile") for each in own}
    parts = list(whole.values())
    # The kernel has to go through every page to divide those that are shared, so it is asked only if some may be.
    if len(own) > 1 and (any(each.is_fork for each in own) or any(each.shared for each in parts)):
        parts = [_divided(pid, memory) for pid, memory in whole.items()]
    private = sum(each.private + each.swapped for each in parts)
    private = max(private, max((each.private for each in whole.values()), default=0))
    in_memory, on_disk = _unnamed_files(own, far_folders)
    shared = max(in_memory, sum(each.shared for each in parts))
    cpu_seconds = sum(each.ticks for each in processes) / os.sysconf("SC_CLK_TCK")
    found = Sample(cpu_seconds, private + shared, sum(each.threads for each in processes), shared, on_disk)
    return found, max((each.from_files for each in whole.values()), default=0)


def _divided(pid: int, whole: _Memory) -> _Memory:
    if whole.private + whole.shared + whole.swapped < MIB // 4:
        return whole
    divided = _read(pid, "smaps_rollup", b"Pss_Anon", b"SwapPss", b"Pss_Shmem")
    # It has just ended, or will not let itself be looked into.
    return divided if any(divided) else _read(pid, "status", b"RssAnon", b"VmSwap", b"RssShmem")


def _read(pid: int, name: str, *fields: bytes) -> _Memory:
    with contextlib.suppress(OSError, ValueError, IndexError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        text = file.read()
        return _Memory(*(1024 * int(text.partition(b"\n%s:" % field)[2].split(maxsplit=1)[0]) for field in fields))
    return _Memory()


def _unnamed_files(processes: list[Process], far_folders: tuple[str, ...]) -> tuple[int, int]:
    """The sizes of those in memory and those on disk, which are open for writing but in no folder."""
    in_memory, on_disk = dict[int, int](), dict[int, int]()
    for process in processes:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as links:
            for link in links:
                is_unnamed = (name := os.readlink(link)).endswith(" (deleted)") and not name.startswith(far_folders)
                if is_unnamed and os.lstat(link).st_mode & 0o200:
                    status = os.stat(link)
                    if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                        sizes = in_memory if name.startswith(("/memfd:", "/dev/shm/")) else on_disk
                        sizes[status.st_ino] = footprint(status)
    return sum(in_memory.values()), sum(on_disk.values())
