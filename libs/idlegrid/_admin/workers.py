"""Draining, promoting and demoting a worker, each followed through the list of workers."""

from collections.abc import Callable

from idlegrid._arguments import Duration, seconds_in
from idlegrid._network.connection import Connection, named_route, with_query
from idlegrid_model.errors import ConflictError
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkerStatus
from idlegrid_model.words import count

_OUT_OF_SERVICE = (WorkerState.DRAINING, WorkerState.QUARANTINED, WorkerState.OFFLINE)


def drain(connection: Connection, worker: str, *, wait: bool, timeout: Duration | None) -> list[WorkerStatus]:
    seconds = seconds_in(timeout)
    drained = connection.call("POST", named_route("worker", worker, "drain"), list[WorkerStatus])
    if not wait:
        return drained
    patient = connection.patient(seconds)
    draining = Draining(worker)
    return patient.poll(lambda: draining.over(patient.get("/workers", list[WorkerStatus])), draining.lag)


def promote(
    connection: Connection,
    worker: str,
    *,
    recruit: str | None,
    wait: bool,
    timeout: Duration | None,
    on_progress: Callable[[str], None] = lambda stage: None,
) -> list[WorkerStatus]:
    seconds, path = seconds_in(timeout), named_route("worker", worker, "promote")
    promoted = connection.call("POST", path, list[WorkerStatus], {"recruit": recruit})
    if not wait:
        return promoted
    patient, promoting = connection.patient(seconds), Promoting(worker, on_progress)
    own = with_query("/workers", name=worker)
    return [patient.poll(lambda: promoting.over(patient.get(own, list[WorkerStatus])), promoting.lag)]


def demote(
    connection: Connection,
    worker: str,
    *,
    wait: bool,
    timeout: Duration | None,
    on_progress: Callable[[str], None] = lambda stage: None,
) -> list[WorkerStatus]:
    seconds = seconds_in(timeout)
    before = connection.get(with_query("/workers", name=worker), list[WorkerStatus])
    demoted = connection.call("POST", named_route("worker", worker, "demote"), list[WorkerStatus])
    if before and not any(each.promotion for each in before):
        on_progress(f"{worker} was not promoted, so nothing has changed")
    if not wait:
        return demoted
    patient, demoting = connection.patient(seconds), Demoting(worker, on_progress)
    everyone = with_query("/workers", brief="true")
    patient.poll(lambda: demoting.over(patient.get(everyone, list[WorkerStatus])), demoting.lag)
    return patient.get(with_query("/workers", name=worker), list[WorkerStatus])


class Promoting:
    def __init__(self, name: str, on_progress: Callable[[str], None]) -> None:
        self._name, self._on_progress = name, on_progress
        self._stage = ""

    def over(self, workers: list[WorkerStatus]) -> WorkerStatus | None:
        """Raises ConflictError if it will not lead."""
        # A scheduler that has just started lists no worker for a moment.
        if not (named := [each for each in workers if each.name == self._name]):
            return None
        if (promotion := named[-1].promotion) is None or promotion.state == "ending":
            raise ConflictError(f"someone has demoted {self._name}")
        if promotion.state in ("failed", "paused"):
            raise ConflictError(
                f"{self._name} does not lead: {promotion.message}\nIt stays promoted, and will try again;"
                " `idlegrid workers demote` ends that"
            )
        if promotion.state == "leading":
            return named[-1]
        if (stage := promotion.message or "it has yet to hear of it") != self._stage:
            self._stage = stage
            self._on_progress(self.lag())
        return None

    def lag(self) -> str:
        return f"{self._name} is promoted; {self._stage or 'it is not listed now'}"


class Demoting:
    def __init__(self, name: str, on_progress: Callable[[str], None]) -> None:
        self._name, self._on_progress = name, on_progress
        self._below = -1

    def over(self, workers: list[WorkerStatus]) -> list[WorkerStatus] | None:
        named = [each for each in workers if each.name == self._name]
        promotions = [each.promotion for each in named if each.promotion]
        if any(each.state != "ending" for each in promotions):
            raise ConflictError(f"someone has promoted {self._name} again")
        below = sum(each.master == self._name for each in workers)
        if not (promotions or below):
            return named
        if below != self._below:
            self._below = below
            self._on_progress(self.lag())
        return None

    def lag(self) -> str:
        recruits = f", and has {count(self._below, 'recruit')} still" if self._below > 0 else ""
        return f"{self._name} is returning its work{recruits}"


class Draining:
    def __init__(self, name: str) -> None:
        self._name = name
        self._began = False
        self._running = 0

    def over(self, workers: list[WorkerStatus]) -> list[WorkerStatus] | None:
        named = [each for each in workers if each.name == self._name]
        self._running = sum(max(each.running, each.promotion.jobs if each.promotion else 0) for each in named)
        takes_jobs = any(each.state not in _OUT_OF_SERVICE for each in named)
        if takes_jobs and self._began:
            raise ConflictError(f"{self._name} takes jobs again: someone has resumed it")
        self._began = bool(named) and not takes_jobs
        # The figures of a tree are a little late, but its recruits leave it only when they have finished.
        is_in_a_tree = any(each.master or (each.promotion and each.promotion.recruits) for each in named)
        # A scheduler that has just started lists no worker for a moment.
        return named if self._began and not (self._running or is_in_a_tree) else None

    def lag(self) -> str:
        return f"{self._name} is still draining, with {self._running:,} running"
