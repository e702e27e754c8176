"""A worker that starts at boot is in no desktop session, and sees no input. So each session tells it, in a small file.

`python -m idlegrid_worker.input_reports FOLDER` reports for the session that it is started in.
"""

import contextlib
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from idlegrid_worker.portable import WARILY

_NAME = re.compile(r"input-(\d+)-[0-9a-f]+")
_LOOK_EVERY = 0.2
_REPEAT_EVERY = 5.0
_FRESH_FOR = 3 * _REPEAT_EVERY
_KEPT_FOR = 86400.0
_FAILURES_ALLOWED = 300
_MOST_NAMES = 500
_REPORT_BYTES = 64


class _Report(NamedTuple):
    session: int
    written_at: float
    input_at: float


def reported_idle(folder: str) -> float | None:
    """Seconds since input in any session; None if none reports. Raises OSError if one is known not to."""
    now = time.time()
    reports = list(_reports(folder, now))
    reporting = _reporting(reports, now)
    times = [report.input_at for report in reports if report.input_at < now + _FRESH_FOR]
    if sys.platform == "win32":
        from idlegrid_worker.system import windows

        if windows.own_session() != 0:
            return None
        if windows.active_sessions() - reporting:
            raise OSError("someone is logged on whose session does not report its input; it will from their next logon")
        times.append(windows.started_at())
    elif not reporting:
        return None
    return max(0.0, now - max(times, default=now))


def reporting_sessions(folder: str) -> set[int]:
    """Those whose report is fresh. Outside Windows, a session goes by its user's id."""
    return _reporting(_reports(folder, now := time.time()), now)


def _reporting(reports: Iterable[_Report], now: float) -> set[int]:
    return {report.session for report in reports if abs(now - report.written_at) < _FRESH_FOR}


def _reports(folder: str, now: float) -> Iterator[_Report]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_NAMES):
            if name := _NAME.fullmatch(entry.name):
                with contextlib.suppress(OSError, ValueError):
                    written_at, input_at = map(float, _read(entry.path).split())
                    if abs(now - written_at) < _KEPT_FOR:
                        yield _Report(int(name[1]), written_at, input_at)
                    else:
                        os.unlink(entry.path)


def _read(path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY | WARILY), "rb", buffering=0) as file:
        return file.read(_REPORT_BYTES) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""


def report(folder: str, session: int, read_idle: Callable[[], float]) -> None:
    """Until the folder is gone, or the session. While there is no input, only often enough to show that it is there."""
    path, told = f"{folder}/input-{session}-{os.urandom(8).hex()}", _Report(session, 0.0, 0.0)
    failures = 0
    while os.path.isdir(folder) and failures < _FAILURES_ALLOWED:
        try:
            idle, now = read_idle(), time.time()
            if abs(now - idle - told.input_at) > _LOOK_EVERY / 2 or abs(now - told.written_at) > _REPEAT_EVERY:
                _write(path, f"{now:.2f} {now - idle:.2f}".ljust(_REPORT_BYTES).encode())
                told = _Report(session, now, now - idle)
            failures = 0
        except OSError:
            failures += 1
        time.sleep(_LOOK_EVERY)


def _write(path: str, content: bytes) -> None:
    """In place and always of one length, so that a reader never finds it empty."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | WARILY, 0o644), "wb", buffering=0) as file:
        file.write(content)


def main(folder: str) -> None:
    from idlegrid_worker.owner.senses import session_idle

    os.umask(0o022)
    if sys.platform == "win32":
        from idlegrid_worker.system.windows import own_session

        report(folder, own_session(), session_idle())
    else:
        report(folder, os.getuid(), session_idle())


if __name__ == "__main__":
    main(*sys.argv[1:])
