"""What the machine is doing now. Any of these may raise, or block for long."""

import contextlib
import ctypes
import glob
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice

import psutil

_TERMINALS = ("/dev/pts/[0-9]*", "/dev/tty[0-9]*", "/dev/ttys[0-9]*", "/dev/console")

# A job may write millions. Those that go uncounted only make the worker offer less.
_MOST_FILES_COUNTED = 2000

_CORE_GRAPHICS = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"
_HARDWARE_EVENTS, _ANY_EVENT = 1, 0xFFFFFFFF


def load_average() -> float:
    return psutil.getloadavg()[0]


def keyboard_idle(terminals: Iterable[str] = _TERMINALS) -> float:
    """Seconds since anyone typed, or else since the machine started."""
    now = time.time()
    return max(0.0, min([now - max([psutil.boot_time(), *_read_times(terminals)]), *_desktop_idle()]))


def usable_disk(root: str, folders: Iterable[str]) -> float:
    """What is free at `root`, and what would be if these folders were emptied."""
    sizes = (size for folder in folders for size in _sizes_under(folder))
    return sum(islice(sizes, _MOST_FILES_COUNTED)) + shutil.disk_usage(root).free


def _read_times(patterns: Iterable[str]) -> Iterator[float]:
    for path in (path for pattern in patterns for path in glob.glob(pattern)):
        # A terminal may close at any moment.
        with contextlib.suppress(FileNotFoundError):
            yield os.stat(path).st_atime


def _desktop_idle() -> list[float]:
    if sys.platform == "win32":
        # LASTINPUTINFO: its own size, and a count of milliseconds that wraps.
        last_input = (ctypes.c_uint32 * 2)(8, 0)
        if not ctypes.windll.user32.GetLastInputInfo(last_input):
            raise ctypes.WinError()
        return [(ctypes.windll.kernel32.GetTickCount() - last_input[1]) % 2**32 / 1000]
    if sys.platform == "darwin":
        since_last_event = ctypes.CDLL(_CORE_GRAPHICS).CGEventSourceSecondsSinceLastEventType
        since_last_event.restype = ctypes.c_double
        return [since_last_event(_HARDWARE_EVENTS, ctypes.c_uint32(_ANY_EVENT))]
    return []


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
