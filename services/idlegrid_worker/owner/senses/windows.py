"""Windows's probes. Input is known only within a session, and a service is in one that never has any."""

import ctypes
import math
import sys
from collections.abc import Callable, Collection
from ctypes import byref, c_int32, c_int64, c_uint32, c_void_p, c_wchar

import psutil

from idlegrid_worker.owner.senses.load import LoadMeter, since_last
from idlegrid_worker.owner.senses.sight import Desktop, IdleProbe, Sight
from idlegrid_worker.owner.senses.windows_sessions import Session, sight_of
from idlegrid_worker.system import windows

assert sys.platform == "win32"


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_LOCKED, _SESSION_INFO_EX, _BASIC_ACCOUNTING = 0, 25, 1
_TICKS_A_SECOND = 1e7


class _Details(ctypes.Structure):
    """The start of a WTSINFOEXW."""

    _fields_ = (
        ("level", c_int64),
        ("id", c_uint32),
        ("state", c_int32),
        ("flags", c_int32),
        ("station", c_wchar * 33),
        ("user", c_wchar * 21),
        ("domain", c_wchar * 18),
        ("logon_connect_disconnect", c_int64 * 3),
        ("last_input", c_int64),
        ("now", c_int64),
    )


def idle_probes(thorough: bool, displays: Collection[str]) -> dict[str, Callable[[], IdleProbe | None]]:
    return {"windows": _Sessions}


def session_probe() -> IdleProbe:
    return lambda: (
        Sight(_own_idle()) if windows.own_session() else Sight(unseen=(Desktop("", "a service has no input"),))
    )


def load_probe() -> Callable[[], float]:
    """The worker joins a Job Object with no limits, which counts the time of all its descendants, ended ones too."""
    _kernel.CreateJobObjectW.restype = c_void_p
    job = c_void_p(_kernel.CreateJobObjectW(None, None))
    failure = 0 if job and _kernel.AssignProcessToJobObject(job, c_void_p(-1)) else ctypes.get_last_error()

    def owners_seconds() -> float:
        machine, accounts = psutil.cpu_times(), (c_int64 * 6)()
        if failure or not _kernel.QueryInformationJobObject(job, _BASIC_ACCOUNTING, accounts, 48, None):
            raise ctypes.WinError(failure or ctypes.get_last_error())
        return float(machine.user + machine.system - (accounts[0] + accounts[1]) / _TICKS_A_SECOND)

    return LoadMeter(since_last(owners_seconds))


def battery_probe() -> Callable[[], bool | None]:
    return lambda: None if (battery := psutil.sensors_battery()) is None else not battery.power_plugged


class _Sessions:
    def __init__(self) -> None:
        self._services = ctypes.WinDLL("wtsapi32", use_last_error=True)

    def __call__(self) -> Sight:
        own = windows.own_session()
        return sight_of(_own_idle() if own else math.inf, map(self._session, windows.active_sessions() - {own}))

    def _session(self, id: int) -> Session:
        details, size = ctypes.POINTER(_Details)(), c_uint32()
        if not self._services.WTSQuerySessionInformationW(None, id, _SESSION_INFO_EX, byref(details), byref(size)):
            return Session(id)
        try:
            it = details.contents
            is_timed = it.last_input > 0 and it.station.lower() != "console"
            idle = max(0.0, (it.now - it.last_input) / _TICKS_A_SECOND) if is_timed else None
            return Session(id, is_open=bool(it.user) and it.flags != _LOCKED, idle=idle)
        finally:
            self._services.WTSFreeMemory(details)


def _own_idle() -> float:
    # LASTINPUTINFO: its own size, and a count of milliseconds that wraps.
    last_input = (c_uint32 * 2)(8, 0)
    if not ctypes.windll.user32.GetLastInputInfo(last_input):
        raise ctypes.WinError()
    milliseconds = int(_kernel.GetTickCount() - last_input[1]) % 2**32
    # Input that is stamped a little ahead of the clock is not 49 days old.
    return 0.0 if milliseconds > 2**32 - 60_000 else milliseconds / 1000
