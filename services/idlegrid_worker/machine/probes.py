"""What the machine is doing now. Any of these may raise, or block for long."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice

import psutil

# A job may write millions. Those that go uncounted only make the worker offer less.
_MOST_FILES_COUNTED = 2000


def load_average() -> float:
    return psutil.getloadavg()[0]


def usable_disk(root: str, folders: Iterable[str]) -> float:
    """What is free at `root`, and what would be if these folders were emptied."""
    sizes = (size for folder in folders for size in _sizes_under(folder))
    return sum(islice(sizes, _MOST_FILES_COUNTED)) + shutil.disk_usage(root).free


def _sizes_under(folder: str) -> Iterator[int]:
    """One figure for each name, so that the caller can bound the work. A link to the cache takes no room."""
    pending = [folder]
    while pending:
        # Jobs remove and lock their folders as they please.
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as scan:
            for item in scan:
                status = item.stat(follow_symlinks=False)
                if item.is_dir(follow_symlinks=False):
                    pending.append(item.path)
                # A sparse file takes less than its size.
                taken = min(status.st_size, 512 * getattr(status, "st_blocks", status.st_size))
                yield taken if status.st_nlink <= 1 else 0
