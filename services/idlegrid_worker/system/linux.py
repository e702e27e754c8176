"""Linux, and as far as that goes, any other Unix but macOS."""

import contextlib
import ctypes
import os
import platform
import sys
from collections.abc import Collection

from idlegrid_worker.system import posix
from idlegrid_worker.system.facts import Release, distribution

assert sys.platform != "win32"

_M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)

total_memory = posix.total_memory
has_bash = posix.has_bash
new_event_loop = posix.new_event_loop
on_stop_signal = posix.on_stop_signal


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def release() -> Release:
    with contextlib.suppress(OSError, ValueError):
        return distribution(platform.freedesktop_os_release())
    return Release(platform.system(), "", platform.system())


def processor_flags() -> Collection[str]:
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        return next((line.partition(":")[2].split() for line in lines if line.startswith("flags")), [])
    return []


def share_one_heap() -> None:
    """Before any thread starts. glibc would give each its own, from which `release_memory` frees little."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Hands back to the machine's owner what large transfers have left on the heap."""
    if malloc_trim := getattr(_libc, "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))
