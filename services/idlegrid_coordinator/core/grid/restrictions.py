"""What is held against workers, by name: those that an operator drains, that are in quarantine, or are only flagged."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model.messages import Outvoted, Quarantine, Restriction
from idlegrid_model.requests import DrainWorker, ResumeWorker
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import FLAGGED_FOR, QUARANTINE
from idlegrid_model.volunteers import is_volunteer


class RestrictedWorkers:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.workers = desk.stored("restriction", Restriction)
        self.handlers: Handlers = {DrainWorker: self._drain, ResumeWorker: self._resume}

    def is_barred(self, name: str) -> bool:
        return name in self.workers and self.workers[name].state is not None

    def accuse(self, message: Quarantine | Outvoted) -> None:
        if isinstance(message, Outvoted):
            self._flag(message)
        else:
            self._quarantine(message)

    def on_tick(self) -> None:
        now = self._desk.now
        for name, restriction in list(self.workers.items()):
            if restriction.until is None or now < restriction.until:
                continue
            if restriction.state is None or restriction.flag is None:
                self._lift(name)
            else:
                self._impose(name, self._only_flagged(restriction))

    def _drain(self, request: DrainWorker) -> None:
        self._restrict(request.worker, WorkerState.DRAINING, f"{request.caller.user} drained it")

    def _resume(self, request: ResumeWorker) -> None:
        self._lift(request.worker)

    def _quarantine(self, message: Quarantine) -> None:
        if not self.is_barred(message.worker):
            until = self._desk.now + timedelta(seconds=QUARANTINE)
            cause = f"{message.cause}; it gets no jobs until {until:%H:%M} UTC"
            self._restrict(message.worker, WorkerState.QUARANTINED, cause, until=until)

    def _flag(self, message: Outvoted) -> None:
        known = self.workers.get(message.worker) or Restriction(None, "")
        accusers = sorted({*known.accusers, message.user}) if message.again else known.accusers
        flagged = replace(known, flag=f"it was outvoted on job {message.job}", accusers=accusers)
        self._impose(message.worker, flagged if known.state else self._only_flagged(flagged))
        if message.again and (is_volunteer(message.worker) or not self._has_had_a_turn(accusers)):
            self._quarantine(Quarantine(message.worker, f"it keeps being outvoted, as on job {message.job}"))

    def _has_had_a_turn(self, accusers: list[str]) -> bool:
        """A job can be written to go wrong on chosen machines. So one user's word keeps only one out at a time."""
        return len(accusers) == 1 and any(
            each.state is WorkerState.QUARANTINED and each.accusers == accusers and not is_volunteer(name)
            for name, each in self.workers.items()
        )

    def _only_flagged(self, restriction: Restriction) -> Restriction:
        until = self._desk.now + timedelta(seconds=FLAGGED_FOR)
        return replace(restriction, state=None, message="", until=until)

    def _restrict(self, name: str, state: WorkerState, message: str, until: datetime | None = None) -> None:
        """A flag stays."""
        known = self.workers.get(name) or Restriction(None, "")
        self._impose(name, replace(known, state=state, message=message, until=until))

    def _impose(self, name: str, restriction: Restriction) -> None:
        self.workers[name] = restriction
        self._desk.store("restriction", name, restriction)

    def _lift(self, name: str) -> None:
        if self.workers.pop(name, None) is not None:
            self._desk.remove("restriction", name)
