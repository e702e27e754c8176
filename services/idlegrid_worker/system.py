"""All that the agent asks of its operating system beyond portable Python. This is the POSIX version."""

import asyncio
import ctypes
import os
import signal
from collections.abc import Callable

_M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def share_one_heap() -> None:
    """Before any thread starts. glibc would give each its own, from which `release_memory` frees little."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Hands back to the machine's owner what large transfers have left on the heap."""
    if malloc_trim := getattr(_libc, "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))


def new_event_loop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def on_stop_signal(callback: Callable[[], None]) -> None:
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, callback)
