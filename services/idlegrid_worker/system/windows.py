"""Windows."""

import asyncio
import ctypes
import os
import platform
import shutil
import signal
import sys
from collections.abc import Callable, Collection
from ctypes import wintypes

import psutil

from idlegrid_worker.system.facts import Release

assert sys.platform == "win32"

_FEATURE_NUMBERS = {"ssse3": 36, "sse4_1": 37, "sse4_2": 38, "avx": 39, "avx2": 40, "avx512f": 41}
_ACTIVE = 0


class _Session(ctypes.Structure):
    _fields_ = (("id", wintypes.DWORD), ("station", wintypes.LPWSTR), ("state", ctypes.c_int))


def usable_cpus() -> int:
    return os.cpu_count() or 1


def total_memory() -> int:
    return psutil.virtual_memory().total


def has_bash() -> bool:
    """Git's or MSYS2's. The one that comes with Windows starts WSL, whose processes are in no job's Job Object."""
    folder = os.path.basename(os.path.dirname(shutil.which("bash") or ""))
    return folder.lower() not in ("", "system32", "windowsapps")


def release() -> Release:
    return Release("Windows", platform.release(), f"Windows {platform.release()}")


def processor_flags() -> Collection[str]:
    is_present = ctypes.windll.kernel32.IsProcessorFeaturePresent
    return [feature for feature, number in _FEATURE_NUMBERS.items() if is_present(number)]


def share_one_heap() -> None:
    """Threads have no heaps of their own here."""


def release_memory() -> None:
    """Large blocks go back to the system as they are freed."""


def new_event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.ProactorEventLoop()


def on_stop_signal(callback: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))


def started_at() -> float:
    return psutil.boot_time()


def own_session() -> int:
    """That of services is 0."""
    session = wintypes.DWORD()
    if not ctypes.windll.kernel32.ProcessIdToSessionId(os.getpid(), ctypes.byref(session)):
        raise ctypes.WinError()
    return session.value


def active_sessions() -> set[int]:
    """Those in which someone is logged on, at the console or from afar."""
    terminals = ctypes.windll.wtsapi32
    sessions, count = ctypes.POINTER(_Session)(), wintypes.DWORD()
    if not terminals.WTSEnumerateSessionsW(None, 0, 1, ctypes.byref(sessions), ctypes.byref(count)):
        raise ctypes.WinError()
    try:
        return {session.id for session in sessions[: count.value] if session.state == _ACTIVE}
    finally:
        terminals.WTSFreeMemory(sessions)
