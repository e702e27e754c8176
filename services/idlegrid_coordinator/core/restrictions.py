"""The workers that are to get no new jobs, by name: those that an operator drains, and those in quarantine."""

from datetime import timedelta

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_model.messages import Quarantine, Restriction
from idlegrid_model.requests import DrainWorker, ResumeWorker
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import QUARANTINE


class RestrictedWorkers:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.workers = desk.stored("restriction", Restriction)
        self.handlers: Handlers = {DrainWorker: self._drain, ResumeWorker: self._resume, Quarantine: self._quarantine}

    def on_tick(self) -> None:
        for name, restriction in list(self.workers.items()):
            if restriction.until is not None and restriction.until <= self._desk.now:
                self._lift(name)

    def _drain(self, request: DrainWorker) -> None:
        self._impose(request.worker, Restriction(WorkerState.DRAINING, f"{request.caller.user} drained it"))

    def _resume(self, request: ResumeWorker) -> None:
        self._lift(request.worker)

    def _quarantine(self, message: Quarantine) -> None:
        if message.worker not in self.workers:
            until = self._desk.now + timedelta(seconds=QUARANTINE)
            cause = f"{message.cause}; it gets no jobs until {until:%H:%M} UTC"
            self._impose(message.worker, Restriction(WorkerState.QUARANTINED, cause, until))

    def _impose(self, name: str, restriction: Restriction) -> None:
        self.workers[name] = restriction
        self._desk.store("restriction", name, restriction)

    def _lift(self, name: str) -> None:
        if self.workers.pop(name, None) is not None:
            self._desk.remove("restriction", name)
