"""Measures folders that a job may be changing, or may have locked."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator

_NAMES_AT_ONCE = 200
_LONGEST_PATH = 900
_LEAST_SIZE = 512
_LARGE = 1 << 16
_IN_MEMORY = ("tmpfs", "ramfs")


def footprint(status: os.stat_result) -> int:
    """A sparse file takes less than its size, and an empty one still takes something."""
    return max(_LEAST_SIZE, status.st_size if sys.platform == "win32" else 512 * status.st_blocks)


def sizes(folders: Iterable[str], charge: Callable[[os.stat_result], int], *, unlock: bool) -> Iterator[int]:
    """What the things in them are charged, a few at a time, so that the caller can do other work in between."""
    pending, seen = list(folders), set()
    while pending:
        names = _names(folder := pending.pop(), unlock)
        for start in range(0, len(names), _NAMES_AT_ONCE):
            total = 0
            for name, status in _statuses(folder, names[start : start + _NAMES_AT_ONCE]):
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{folder}/{name}")
                # It may have two names, or have been moved since it was counted.
                elif status.st_nlink > 1 or status.st_size > _LARGE:
                    if status.st_ino in seen:
                        continue
                    seen.add(status.st_ino)
                total += charge(status)
            yield total


def is_in_memory(folder: str) -> bool:
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
            device = os.stat(folder).st_dev
            own = (line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}")
            return next(own, "").partition(" - ")[2].startswith(_IN_MEMORY)
    return False


def _names(folder: str, unlock: bool) -> list[str]:
    with contextlib.suppress(OSError), _shortened(folder) as path:
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            if unlock and mode & 0o500 != 0o500:
                os.chmod(path, mode | 0o500)
            return os.listdir(path)
    return []


def _statuses(folder: str, names: list[str]) -> list[tuple[str, os.stat_result]]:
    found = []
    with contextlib.suppress(OSError), _shortened(folder) as path:
        for name in names:
            with contextlib.suppress(OSError):
                found.append((name, os.lstat(f"{path}/{name}")))
    return found


@contextlib.contextmanager
def _shortened(path: str) -> Iterator[str]:
    """A tree can be deeper than a path can be long."""
    held: list[int] = []
    try:
        while sys.platform == "linux" and len(path) > _LONGEST_PATH:
            cut = path.rindex("/", 0, _LONGEST_PATH)
            held.append(os.open(path[:cut], os.O_PATH))
            path = f"/proc/self/fd/{held[-1]}{path[cut:]}"
            if len(held) > 1:
                os.close(held.pop(0))
        yield path
    finally:
        for descriptor in held:
            os.close(descriptor)
