"""The controls of a supervisor: hand it a list of processes, look at them, stop them."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from idlegrid_local.files import tail, write_private
from idlegrid_local.processes import PATIENCE, Process, ProcessSpec, Roster, birth_of, kill
from idlegrid_model.errors import UnavailableError

SUPERVISOR = "supervisor"
_DEATHS_OF_A_FAILED_START = 3


class Obstacle(NamedTuple):
    """Which process is not ready, and how that shows."""

    name: str
    symptom: str


_Probe = Callable[[], Obstacle | None]


class Supervision:
    """Callers take turns: nothing here guards against two of them at once."""

    def __init__(self, folder: Path) -> None:
        self.roster = Roster(folder)
        self.plan_file = folder / "plan.json"
        self._tether_file = folder / "tether.json"

    def tether(self) -> None:
        """A supervisor that starts from now on ends its processes when this one has gone, however it goes."""
        write_private(self._tether_file, msgspec.json.encode((os.getpid(), birth_of(os.getpid()))))

    def tethered_to(self) -> tuple[int, str] | None:
        """A pid, and that process's birth."""
        try:
            return msgspec.json.decode(self._tether_file.read_bytes(), type=tuple[int, str])
        except FileNotFoundError:
            return None

    def plan(self) -> list[ProcessSpec]:
        return msgspec.json.decode(self.plan_file.read_bytes(), type=list[ProcessSpec])

    def apply(self, plan: Sequence[ProcessSpec]) -> None:
        """Have exactly these processes kept running. Those that already run as specified are left alone."""
        write_private(self.plan_file, msgspec.json.encode(plan))
        if not self.is_supervised():
            command = [sys.executable, "-P", "-m", "idlegrid_local.supervisor", str(self.roster.folder)]
            _, child = self.roster.launch(ProcessSpec(name=SUPERVISOR, service=SUPERVISOR, command=command))
            threading.Thread(target=child.wait, name="reap-supervisor", daemon=True).start()

    def wait(self, obstacle: _Probe, timeout: float) -> None:
        """Wait until the plan's processes run and `obstacle` finds none; or raise, with the log that tells why not."""
        planned = {spec.name: spec.digest() for spec in self.plan()}
        before = self.roster.read()
        self._poll(lambda: _difference(planned, self.running()) or obstacle(), lambda: self._failure(before), timeout)

    def wait_for(self, process: Process, obstacle: _Probe, timeout: float) -> None:
        """The same for one process that no supervisor restarts."""
        self._poll(obstacle, lambda: None if process.is_alive() else Obstacle(process.name, "has ended"), timeout)

    def _poll(self, obstacle: _Probe, failure: _Probe, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while found := obstacle():
            if failed := failure():
                raise self._error(failed)
            if time.monotonic() > deadline:
                raise self._error(Obstacle(found.name, f"was not ready within {timeout:g} s: {found.symptom}"))
            time.sleep(0.1)

    def running(self) -> dict[str, Process]:
        return {name: process for name, process in self.roster.read().items() if process.is_alive()}

    def is_supervised(self) -> bool:
        return SUPERVISOR in self.running()

    def stop(self) -> None:
        if supervisor := self.roster.read().get(SUPERVISOR):
            layers = {process.layer for process in self.running().values()}
            self.roster.stop([supervisor], patience=(len(layers) + 1) * PATIENCE)
        # A supervisor stops its processes itself, unless it was killed.
        self.roster.stop(list(self.roster.read().values()))

    def kill(self) -> None:
        """At once, for processes whose data nobody wants."""
        kill(process for process in self.running().values() if process.name == SUPERVISOR)
        kill(self.running().values())

    def _failure(self, before: dict[str, Process]) -> Obstacle | None:
        if not self.is_supervised():
            return Obstacle(SUPERVISOR, "has ended")
        # Lowest layer first: its failure is the likely cause of those above.
        for process in sorted(self.roster.read().values(), key=lambda process: process.layer):
            earlier = before.get(process.name)
            baseline = earlier.restarts if earlier and earlier.digest == process.digest else 0
            if process.restarts - baseline >= _DEATHS_OF_A_FAILED_START:
                return Obstacle(process.name, "ends each time it is started")
        return None

    def _error(self, obstacle: Obstacle) -> UnavailableError:
        log = self.roster.log(obstacle.name)
        return UnavailableError(f"{obstacle.name} {obstacle.symptom}. The end of {log}:\n{tail(log) or '(empty)'}")


def _difference(planned: dict[str, str], running: dict[str, Process]) -> Obstacle | None:
    for name, digest in planned.items():
        if name not in running or running[name].digest != digest:
            return Obstacle(name, "it does not run")
    unwanted = sorted(running.keys() - planned.keys() - {SUPERVISOR})
    return Obstacle(unwanted[0], "it has yet to stop") if unwanted else None
