"""macOS."""

import ctypes
import os
import platform
import sys
from collections.abc import Collection

from idlegrid_worker.system import posix
from idlegrid_worker.system.facts import FEATURES, Release

assert sys.platform != "win32"

_SYSCTL_NAMES = {"ssse3": "supplementalsse3", "avx": "avx1_0", "avx2": "avx2_0"}

total_memory = posix.total_memory
has_bash = posix.has_bash
new_event_loop = posix.new_event_loop
on_stop_signal = posix.on_stop_signal


def usable_cpus() -> int:
    return os.cpu_count() or 1


def release() -> Release:
    version = platform.mac_ver()[0]
    return Release("macOS", version, f"macOS {version}")


def processor_flags() -> Collection[str]:
    return [feature for feature in FEATURES if _sysctl(f"hw.optional.{_SYSCTL_NAMES.get(feature, feature)}")]


def share_one_heap() -> None:
    """Threads have no heaps of their own here."""


def release_memory() -> None:
    """The system asks for free pages when it needs them."""


def _sysctl(name: str) -> int:
    value = ctypes.c_int()
    size = ctypes.c_size_t(ctypes.sizeof(value))
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value
