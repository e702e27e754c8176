"""Gives this process, and so every job that it starts, the lowest CPU and I/O priority."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterable

from idlegrid_worker.runner.messages import HAS_OWNER
from idlegrid_worker.runner.posix.descendants import Process

assert sys.platform != "win32"

_LOWEST = 19
_FIRST_TO_GO = 1000
_IOPRIO_SET = {"x86_64": 251, "i686": 289, "armv7l": 314, "ppc64le": 273, "aarch64": 30, "riscv64": 30}
_IOPRIO_WHO_PROCESS, _IOPRIO_IDLE = 1, 3 << 13
_IOPOL_TYPE_DISK, _IOPOL_SCOPE_PROCESS, _IOPOL_THROTTLE = 0, 0, 3

# A lowered session gets next to nothing while any other is busy, even one of the grid's own or a niced one.
_LOWERS_SESSIONS = HAS_OWNER in os.environ

_waiting_sessions: list[int] = []


def give_way() -> None:
    os.setpriority(os.PRIO_PROCESS, 0, _LOWEST)
    if sys.platform == "darwin":
        ctypes.CDLL(None).setiopolicy_np(_IOPOL_TYPE_DISK, _IOPOL_SCOPE_PROCESS, _IOPOL_THROTTLE)
    elif sys.platform == "linux":
        if call := _IOPRIO_SET.get(os.uname().machine):
            ctypes.CDLL(None).syscall(call, _IOPRIO_WHO_PROCESS, 0, _IOPRIO_IDLE)
        lower_session(os.getpid())
        # If memory runs out between two looks, the kernel should end a job and not one of the owner's programs.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as setting:
            setting.write(str(_FIRST_TO_GO))


def lower_session(pid: int) -> None:
    """Linux shares the CPU between sessions first, and only then by niceness."""
    if _LOWERS_SESSIONS:
        with contextlib.suppress(OSError):
            _waiting_sessions.append(os.open(f"/proc/{pid}/autogroup", os.O_WRONLY))
        insist()


def insist() -> None:
    """Unless root asks, Linux lowers only ten sessions a second on the whole machine."""
    while _waiting_sessions:
        try:
            os.write(_waiting_sessions[-1], b"%d" % _LOWEST)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                return
        os.close(_waiting_sessions.pop())


class Sessions:
    """Those that one job starts. Each begins as the equal of the owner's, whatever the niceness of its processes."""

    def __init__(self) -> None:
        self._lowered: set[int] = set()

    def lower(self, processes: Iterable[Process]) -> None:
        """One that Linux refuses is tried again at the next call."""
        for process in processes:
            if _LOWERS_SESSIONS and process.session not in self._lowered and process.session != os.getsid(0):
                with contextlib.suppress(OSError):
                    with open(f"/proc/{process.pid}/autogroup", "w") as setting:
                        setting.write(str(_LOWEST))
                    self._lowered.add(process.session)
