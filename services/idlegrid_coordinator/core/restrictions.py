"""The workers that are to get no new jobs, by name: those that an operator drains, and those in quarantine."""

from datetime import timedelta

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_model import routes
from idlegrid_model.messages import Quarantine, Restriction, Rules
from idlegrid_model.requests import DrainWorker, ResumeWorker
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import QUARANTINE


class RestrictedWorkers:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._workers = desk.stored("restriction", Restriction)
        self._version = 0
        self.handlers: Handlers = {DrainWorker: self._drain, ResumeWorker: self._resume, Quarantine: self._quarantine}

    def on_tick(self) -> None:
        for name, restriction in list(self._workers.items()):
            if restriction.until is not None and restriction.until <= self._desk.now:
                self._lift(name)
        self._tell()

    def _drain(self, request: DrainWorker) -> Rules:
        self._impose(request.worker, Restriction(WorkerState.DRAINING, f"{request.caller.user} drained it"))
        return self._tell()

    def _resume(self, request: ResumeWorker) -> Rules:
        self._lift(request.worker)
        return self._tell()

    def _quarantine(self, message: Quarantine) -> None:
        if message.worker not in self._workers:
            until = self._desk.now + timedelta(seconds=QUARANTINE)
            cause = f"{message.cause}; it gets no jobs until {until:%H:%M} UTC"
            self._impose(message.worker, Restriction(WorkerState.QUARANTINED, cause, until))
            self._tell()

    def _impose(self, name: str, restriction: Restriction) -> None:
        self._workers[name] = restriction
        self._desk.store("restriction", name, restriction)

    def _lift(self, name: str) -> None:
        if self._workers.pop(name, None) is not None:
            self._desk.remove("restriction", name)

    def _tell(self) -> Rules:
        self._version += 1
        snapshot = Rules((self._desk.epoch, self._version), dict(self._workers))
        self._desk.send(routes.SCHEDULER, snapshot)
        return snapshot
