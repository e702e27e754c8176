"""`python -m idlegrid_local.supervisor FOLDER` keeps the processes of FOLDER's plan running.

It follows changes to the plan, and adopts what an earlier supervisor left behind. On SIGTERM, or when the plan
is deleted, it stops them all and ends. Being the one process that is always there, it also renews the certificate.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from idlegrid_local import certificates, settings
from idlegrid_local.processes import Process, ProcessSpec, birth_of, kill
from idlegrid_local.supervision import SUPERVISOR, Supervision
from idlegrid_model.errors import GridError

TICK = 0.2
SETTLED = 10.0
"""A process that ends sooner than this many seconds after its start has crashed."""
LOG_LIMIT = 16 * 2**20
RENEW_EVERY = 600.0


def crashes_after(crashes: int, lifetime: float) -> int:
    return crashes + 1 if lifetime < SETTLED else 0


def backoff(crashes: int) -> float:
    """Seconds to wait before a restart: none at first, so that a single kill costs no time."""
    return 0.0 if crashes <= 1 else min(10.0, 0.25 * 2.0 ** min(crashes - 2, 8))


@dataclass
class _Ward:
    process: Process
    child: subprocess.Popen[bytes] | None
    """None for an adopted process."""
    started: float
    ended: float | None = None

    def is_alive(self) -> bool:
        return self.child.poll() is None if self.child else self.process.is_alive()


class Supervisor:
    def __init__(self, folder: Path) -> None:
        self._supervision = Supervision(folder)
        self._roster = self._supervision.roster
        left_behind = (process for process in self._supervision.running().values() if process.name != SUPERVISOR)
        self._wards = {process.name: _Ward(process, None, time.monotonic()) for process in left_behind}
        self._plan: dict[str, ProcessSpec] = {}
        self._plan_version: tuple[int, int] | None = None
        self._stopping = False
        self._renewal_due = 0.0
        self._tether = self._supervision.tethered_to()

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        for name, ward in self._wards.items():
            _note(f"{name} adopted as {ward.process.pid}")
        while not self._stopping and self._supervision.plan_file.exists():
            if self._tether and birth_of(self._tether[0]) != self._tether[1]:
                kill(ward.process for ward in self._wards.values())
                break
            try:
                self._follow_plan()
                for spec in self._plan.values():
                    self._keep_running(spec)
                for name in [*self._plan, SUPERVISOR]:
                    _trim(self._roster.log(name))
                self._renew_if_due()
            except (OSError, GridError) as error:  # Such as a full disk, which may pass.
                _note(str(error))
                time.sleep(1)
            time.sleep(TICK)
        self._retire(list(self._wards))

    def _on_signal(self, *_: object) -> None:
        self._stopping = True

    def _follow_plan(self) -> None:
        status = self._supervision.plan_file.stat()
        version = (status.st_ino, status.st_mtime_ns)
        if version != self._plan_version:
            self._plan = {spec.name: spec for spec in self._supervision.plan()}
            wanted = {spec.digest() for spec in self._plan.values()}
            self._retire([name for name, ward in self._wards.items() if ward.process.digest not in wanted])
            self._plan_version = version

    def _renew_if_due(self) -> None:
        folder = self._roster.folder
        if time.monotonic() >= self._renewal_due:
            self._renewal_due = time.monotonic() + RENEW_EVERY
            certificates.renew(folder, settings.load(folder / settings.FILE))

    def _keep_running(self, spec: ProcessSpec) -> None:
        ward, now = self._wards.get(spec.name), time.monotonic()
        if ward is None:
            self._start(spec, restarts=0, crashes=0)
        elif not ward.is_alive():
            if ward.ended is None:
                ward.ended = now
                _note(f"{spec.name} ended" + (f" with status {ward.child.returncode}" if ward.child else ""))
            crashes = crashes_after(ward.process.crashes, ward.ended - ward.started)
            if now >= ward.ended + backoff(crashes):
                self._start(spec, ward.process.restarts + 1, crashes)

    def _start(self, spec: ProcessSpec, restarts: int, crashes: int) -> None:
        process, child = self._roster.launch(spec, restarts, crashes)
        self._wards[spec.name] = _Ward(process, child, time.monotonic())
        _note(f"{spec.name} started as {process.pid}")

    def _retire(self, names: list[str]) -> None:
        self._roster.stop([self._wards[name].process for name in names])
        for name in names:
            if child := self._wards.pop(name).child:
                child.poll()
            _note(f"{name} stopped")


def _trim(log: Path) -> None:
    """Move a long log's content aside. Its writer appends, and so carries on in the emptied file."""
    with contextlib.suppress(FileNotFoundError):
        if log.stat().st_size > LOG_LIMIT:
            try:
                shutil.copyfile(log, log.with_suffix(".log.1"))
            finally:
                os.truncate(log, 0)


def _note(text: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%Y-%m-%dT%H:%M:%S%z"), text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    Supervisor(Path(sys.argv[1])).run()
