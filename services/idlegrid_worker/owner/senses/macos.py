"""macOS's probes."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Collection
from ctypes import byref, c_int64, c_uint32, c_uint64, c_void_p

import psutil

from idlegrid_worker.owner.senses.load import LoadMeter, since_last
from idlegrid_worker.owner.senses.sight import IdleProbe, Sight
from idlegrid_worker.owner.senses.terminals import Terminals

assert sys.platform == "darwin"


_FRAMEWORK = "/System/Library/Frameworks/{0}.framework/{0}"
_UTF_8, _SIGNED_64_BITS, _RUSAGE_V2 = 0x08000100, 4, 2
# In a rusage_info_v2, as 64-bit words: the user and system time of a process, and of the children that it waited for.
_RUSAGE_WORDS, _TIMES = 20, (2, 3, 12, 13)


def idle_probes(thorough: bool, displays: Collection[str]) -> dict[str, Callable[[], IdleProbe | None]]:
    return {"macos": _HumanInterface, "terminals": Terminals}


def session_probe() -> IdleProbe:
    return _HumanInterface()


def load_probe() -> Callable[[], float]:
    system, timebase = ctypes.CDLL(None), (c_uint32 * 2)()
    system.mach_timebase_info(timebase)

    def owners_seconds() -> float:
        machine, ticks, worker = psutil.cpu_times(), 0, psutil.Process()
        for process in (worker, *worker.children(recursive=True)):
            usage = (c_uint64 * _RUSAGE_WORDS)()
            if system.proc_pid_rusage(process.pid, _RUSAGE_V2, usage) == 0:
                ticks += sum(usage[word] for word in _TIMES)
        return float(machine.user + machine.nice + machine.system - ticks * timebase[0] / timebase[1] / 1e9)

    return LoadMeter(since_last(owners_seconds))


def battery_probe() -> Callable[[], bool | None]:
    return lambda: None if (battery := psutil.sensors_battery()) is None else not battery.power_plugged


class _HumanInterface:
    """The kernel's own count, which a daemon can read too. That of the window server is known only in a session."""

    def __init__(self) -> None:
        self._io, self._core = (ctypes.CDLL(_FRAMEWORK.format(name)) for name in ("IOKit", "CoreFoundation"))
        self._io.IOServiceMatching.restype = self._io.IORegistryEntryCreateCFProperty.restype = c_void_p
        self._core.CFStringCreateWithCString.restype = c_void_p
        self._core.CFNumberGetValue.restype = ctypes.c_bool
        self._key = c_void_p(self._core.CFStringCreateWithCString(None, b"HIDIdleTime", _UTF_8))

    def __call__(self) -> Sight:
        io, nanoseconds = self._io, c_int64()
        with contextlib.ExitStack() as held:
            if service := io.IOServiceGetMatchingService(0, c_void_p(io.IOServiceMatching(b"IOHIDSystem"))):
                held.callback(io.IOObjectRelease, service)
                if number := c_void_p(io.IORegistryEntryCreateCFProperty(service, self._key, None, 0)):
                    held.callback(self._core.CFRelease, number)
                    if self._core.CFNumberGetValue(number, ctypes.c_long(_SIGNED_64_BITS), byref(nanoseconds)):
                        return Sight(nanoseconds.value / 1e9)
        raise OSError("IOHIDSystem has no HIDIdleTime")
