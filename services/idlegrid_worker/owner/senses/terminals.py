"""Consoles, terminal windows and ssh. The system notes when each was last read; Linux does so in steps of 8 seconds."""

import contextlib
import os
import re
import sys
import time

import psutil

from idlegrid_worker.owner.senses.sight import Sight

_CONSOLE = re.compile(r"tty\d+|ttyS0|hvc0|console")
_PSEUDO = re.compile(r"ttys\d{3}" if sys.platform == "darwin" else r"\d+")


class Terminals:
    def __init__(self, devices: str = "/dev") -> None:
        self._devices = devices
        self._pseudo_folder = devices if sys.platform == "darwin" else f"{devices}/pts"
        self._consoles: list[str] | None = None
        self._is_a_jobs: dict[tuple[str, int], bool] = {}
        self._moments: dict[float, float] = {}
        """Each time of reading, on the monotonic clock as it was first seen: the wall clock may step."""

    def __call__(self) -> Sight | None:
        if self._consoles is None:
            self._consoles = _matching(self._devices, _CONSOLE)
        read_at = [status.st_atime for path in self._consoles if (status := _status(path))] + self._pseudo_read_at()
        wall, now = time.time(), time.monotonic()
        self._moments = {each: self._moments.get(each, now - max(0.0, wall - each)) for each in read_at}
        return Sight(now - max(self._moments.values())) if read_at else None

    def _pseudo_read_at(self) -> list[float]:
        """Numbers are used again, so a terminal is known by its number and the time at which it was made."""
        statuses = {path: status for path in _matching(self._pseudo_folder, _PSEUDO) if (status := _status(path))}
        present = {(path, status.st_ctime_ns): status.st_atime for path, status in statuses.items()}
        known = self._is_a_jobs
        if new := present.keys() - known.keys():
            of_jobs = _jobs_terminals(self._devices)
            for path, made in new:
                # One that has closed meanwhile may have been a job's.
                if (status := _status(path)) and status.st_ctime_ns == made:
                    known[path, made] = path in of_jobs
        self._is_a_jobs = {key: known[key] for key in present if key in known}
        return [present[key] for key, is_a_jobs in self._is_a_jobs.items() if not is_a_jobs]


def _matching(folder: str, pattern: re.Pattern[str]) -> list[str]:
    return [f"{folder}/{name}" for name in os.listdir(folder) if pattern.fullmatch(name)] if _status(folder) else []


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _jobs_terminals(devices: str) -> set[str]:
    found: set[str] = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):
            if sys.platform == "linux":
                found |= _driven_by(process.pid, devices)
            elif sys.platform == "darwin":
                found.add(process.terminal() or "")
    return found


def _driven_by(pid: int, devices: str) -> set[str]:
    """The terminals whose other end it holds. A sandbox has terminals of its own, with the same numbers as ours."""
    from idlegrid_worker.owner.senses.processes import open_files

    ours = [status for path in ("ptmx", "pts/ptmx") if (status := _status(f"{devices}/{path}"))]
    found = set()
    for descriptor in (descriptor for descriptor, path in open_files(pid).items() if path.endswith("/ptmx")):
        if any(os.path.samestat(os.stat(f"/proc/{pid}/fd/{descriptor}"), each) for each in ours):
            with open(f"/proc/{pid}/fdinfo/{descriptor}") as lines:
                found |= {f"{devices}/pts/{line.split()[1]}" for line in lines if line.startswith("tty-index:")}
    return found
