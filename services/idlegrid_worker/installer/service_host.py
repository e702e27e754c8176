"""What Windows starts as the service. It runs the worker with its log in a file, and stops it with Ctrl-C."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from ctypes import wintypes
from pathlib import Path

from idlegrid_worker.installer.installed import NAME
from idlegrid_worker.runner.windows import job_object

assert sys.platform == "win32"

_OWN_PROCESS = 0x10
_STOPPED, _STOP_PENDING, _RUNNING = 1, 3, 4
_STOP, _PRESHUTDOWN = 1, 15
_ACCEPTS_BOTH = 0x101
_STOP_SECONDS = 120

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_advapi32.RegisterServiceCtrlHandlerExW.restype = job_object.Handle

_ServiceMain = ctypes.WINFUNCTYPE(None, wintypes.DWORD, ctypes.c_void_p)
_ControlHandler = ctypes.WINFUNCTYPE(wintypes.DWORD, wintypes.DWORD, wintypes.DWORD, ctypes.c_void_p, ctypes.c_void_p)


class _TableEntry(ctypes.Structure):
    _fields_ = (("name", wintypes.LPCWSTR), ("main", _ServiceMain))


class _Service:
    def __init__(self, log: str, command: list[str]) -> None:
        self._log = log
        self._command = command
        self._stopping = threading.Event()
        self._handler = _ControlHandler(self._on_control)

    def run(self, *_: object) -> None:
        status = _advapi32.RegisterServiceCtrlHandlerExW(NAME, self._handler, None)
        try:
            with open(self._log, "ab") as log:
                worker = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            os._exit(error.winerror or 1)
        _report(status, _RUNNING)
        threading.Thread(target=self._fail_with, args=(worker,), daemon=True).start()
        self._stopping.wait()
        job_object.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
        for second in range(_STOP_SECONDS):
            _report(status, _STOP_PENDING, progress=second + 1)
            try:
                worker.wait(1)
                break
            except subprocess.TimeoutExpired:
                continue
        _report(status, _STOPPED)

    def _fail_with(self, worker: subprocess.Popen[bytes]) -> None:
        """Windows restarts a service that ends without saying so."""
        code = worker.wait()
        if not self._stopping.is_set():
            os._exit(code if 0 < code < 256 else 1)

    def _on_control(self, control: int, *_: object) -> int:
        if control in (_STOP, _PRESHUTDOWN):
            self._stopping.set()
        return 0


def _report(handle: job_object.Handle, state: int, progress: int = 0) -> None:
    accepted, next_report_within = (_ACCEPTS_BOTH if state == _RUNNING else 0), (5000 if progress else 0)
    status = (wintypes.DWORD * 7)(_OWN_PROCESS, state, accepted, 0, 0, progress, next_report_within)
    _advapi32.SetServiceStatus(handle, status)


def main(settings_file: str) -> None:
    settings = json.loads(Path(settings_file).read_bytes())
    # The worker must not outlive this process, or it would keep its folder from the next one.
    job_object.JobObject().add(job_object.Process(os.getpid()))
    job_object.kernel32.AllocConsole()
    job_object.kernel32.SetConsoleCtrlHandler(None, False)
    signal.signal(signal.SIGINT, lambda *_: None)
    table = (_TableEntry * 2)(_TableEntry(NAME, _ServiceMain(_Service(**settings).run)))
    if not _advapi32.StartServiceCtrlDispatcherW(table):
        raise ctypes.WinError(ctypes.get_last_error())
