"""A Windows Job Object: processes that cannot leave it, and that end when it is closed or its holder dies."""

import ctypes
import sys
from collections.abc import Iterator
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_IDLE_PRIORITY_CLASS = 0x40

_ACCOUNTING, _PROCESS_IDS, _COMPLETION_PORT, _EXTENDED_LIMITS = 1, 3, 7, 9
_LIMIT_PROCESSES, _LIMIT_PRIORITY, _LIMIT_MEMORY, _NO_CRASH_DIALOG, _KILL_ON_CLOSE = 0x8, 0x20, 0x200, 0x400, 0x2000
_MEMORY_REFUSED = 10
_MORE_DATA, _PRIVILEGE_NOT_HELD = 234, 1314
_TICKS_A_SECOND = 10_000_000
# To end it, assign it, set and read its figures, suspend it and wait for it.
_ACCESS = 0x1 | 0x10 | 0x100 | 0x200 | 0x400 | 0x800 | 0x1000 | 0x100000
_IO_PRIORITY, _VERY_LOW = 33, 0
_STILL_ACTIVE = 259

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_ntdll = ctypes.WinDLL("ntdll")


class Handle(wintypes.HANDLE):
    """As a subclass, it stays a pointer when a function returns it."""


for _name in ("CreateJobObjectW", "CreateIoCompletionPort", "OpenProcess", "CreateFileW"):
    getattr(kernel32, _name).restype = Handle


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_int64, "process_time job_time"),
        ("flags", wintypes.DWORD),
        *_fields(ctypes.c_size_t, "least_working_set most_working_set"),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        *_fields(wintypes.DWORD, "priority scheduling"),
    )


class _Limits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        *_fields(ctypes.c_size_t, "process_memory job_memory peak_process_memory peak_job_memory"),
    )


class _Accounts(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_int64, "user kernel period_user period_kernel"),
        *_fields(wintypes.DWORD, "faults all_processes living_processes killed_processes"),
    )


class _MemoryCounters(ctypes.Structure):
    _fields_ = (
        *_fields(wintypes.DWORD, "size faults"),
        *_fields(ctypes.c_size_t, "peak_resident resident"),
        ("pools", ctypes.c_size_t * 4),
        *_fields(ctypes.c_size_t, "committed peak_committed"),
    )


class Process:
    """While this is open, its id cannot become another process's."""

    def __init__(self, pid: int) -> None:
        self.handle = _checked(kernel32.OpenProcess(_ACCESS, False, pid))

    def close(self) -> None:
        kernel32.CloseHandle(self.handle)

    def suspend(self) -> None:
        _ntdll.NtSuspendProcess(self.handle)

    def resume(self) -> None:
        _ntdll.NtResumeProcess(self.handle)

    def give_way(self) -> None:
        """The lowest CPU and I/O priority. Its children inherit both, unless it asks for others."""
        kernel32.SetPriorityClass(self.handle, _IDLE_PRIORITY_CLASS)
        priority = wintypes.ULONG(_VERY_LOW)
        _ntdll.NtSetInformationProcess(self.handle, _IO_PRIORITY, ctypes.byref(priority), ctypes.sizeof(priority))

    def exit_code(self) -> int | None:
        code = wintypes.DWORD()
        _checked(kernel32.GetExitCodeProcess(self.handle, ctypes.byref(code)))
        return None if code.value == _STILL_ACTIVE else code.value

    def memory(self) -> tuple[int, int]:
        """Now, and at its peak. What is resident counts mapped files too, and what is committed, untouched pages."""
        counters = _MemoryCounters()
        kernel32.K32GetProcessMemoryInfo(self.handle, ctypes.byref(counters), ctypes.sizeof(counters))
        return min(counters.resident, counters.committed), min(counters.peak_resident, counters.peak_committed)


class JobObject:
    def __init__(self) -> None:
        self._handle = _checked(kernel32.CreateJobObjectW(None, None))
        self._port: Handle | None = None
        self._limits = _Limits()
        self._set_limits(_KILL_ON_CLOSE | _NO_CRASH_DIALOG)

    def close(self) -> None:
        for handle in filter(None, (self._handle, self._port)):
            kernel32.CloseHandle(handle)

    def confine(self, committed_memory: int, processes: int) -> None:
        """0 is no limit. It also holds the processes to idle priority."""
        self._port = _checked(kernel32.CreateIoCompletionPort(Handle(-1), None, None, 1))
        self._set(_COMPLETION_PORT, (ctypes.c_void_p * 2)(None, self._port.value))
        self._limits.job_memory, self._limits.basic.processes = committed_memory, processes
        self._set_limits(_LIMIT_MEMORY * bool(committed_memory) | _LIMIT_PROCESSES * bool(processes))
        self._limits.basic.priority = _IDLE_PRIORITY_CLASS
        try:
            self._set_limits(_LIMIT_PRIORITY)
        except OSError as error:
            # Each process is still given that priority, but could change it.
            if error.winerror != _PRIVILEGE_NOT_HELD:
                raise

    def add(self, process: Process) -> None:
        _checked(kernel32.AssignProcessToJobObject(self._handle, process.handle))

    def kill(self, exit_code: int) -> None:
        kernel32.TerminateJobObject(self._handle, exit_code)

    def cpu_seconds(self) -> float:
        accounts = _Accounts()
        _checked(self._query(_ACCOUNTING, accounts))
        return float(accounts.user + accounts.kernel) / _TICKS_A_SECOND

    def pids(self, room: int = 64) -> list[int]:
        # Two counts of 32 bits, and then the ids.
        first = 8 // ctypes.sizeof(ctypes.c_size_t)
        answer = (ctypes.c_size_t * (first + room))()
        succeeded = self._query(_PROCESS_IDS, answer)
        assigned, listed = (wintypes.DWORD * 2).from_buffer(answer)
        if (ctypes.get_last_error() == _MORE_DATA and not succeeded) or (listed == room < assigned):
            return self.pids(4 * room)
        _checked(succeeded)
        return list(answer[first : first + listed])

    def open(self, pid: int) -> Process | None:
        """None if it has ended, even if its id is already a stranger's."""
        try:
            process = Process(pid)
        except OSError:
            return None
        is_member = wintypes.BOOL()
        if kernel32.IsProcessInJob(process.handle, self._handle, ctypes.byref(is_member)) and is_member.value:
            return process
        process.close()
        return None

    def has_refused_memory(self) -> bool:
        """Since this was last asked."""
        return _MEMORY_REFUSED in set(self._notices())

    def _notices(self) -> Iterator[int]:
        notice, key, detail = wintypes.DWORD(), ctypes.c_size_t(), ctypes.c_void_p()
        while kernel32.GetQueuedCompletionStatus(self._port, *map(ctypes.byref, (notice, key, detail)), 0):
            yield notice.value

    def _set_limits(self, more_flags: int) -> None:
        self._limits.basic.flags |= more_flags
        self._set(_EXTENDED_LIMITS, self._limits)

    def _set(self, kind: int, value: Any) -> None:
        _checked(kernel32.SetInformationJobObject(self._handle, kind, ctypes.byref(value), ctypes.sizeof(value)))

    def _query(self, kind: int, answer: Any) -> bool:
        size = ctypes.sizeof(answer)
        return bool(kernel32.QueryInformationJobObject(self._handle, kind, ctypes.byref(answer), size, None))


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
