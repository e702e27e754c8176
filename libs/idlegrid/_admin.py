"""What an operator does with a grid."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec import UNSET, UnsetType

from idlegrid._actions import seconds_in
from idlegrid._audit import Time, read_entries
from idlegrid._connection import Connection, named_route, with_query
from idlegrid._identities import Duration, Identities
from idlegrid_model.audit import AuditEntry
from idlegrid_model.errors import ConflictError, InvalidError, UnavailableError
from idlegrid_model.operations import (
    MAX_PEEKED,
    Cleared,
    Diagnosis,
    KeptStore,
    Migrations,
    ParkedMessage,
    Portion,
    QueueStatus,
)
from idlegrid_model.policies import Default, GroupStatus, UserStatus
from idlegrid_model.prices import PriceList, Prices
from idlegrid_model.quotas import Quota
from idlegrid_model.states import WorkerState
from idlegrid_model.storage import WarehouseStatus
from idlegrid_model.timing import TICK
from idlegrid_model.views import Retention, WorkerStatus

T = TypeVar("T")
Names = Iterable[str] | str

_POLL_SECONDS = 0.5
_SHORTEST_RETENTION, _LONGEST_RETENTION = 1, 1e10
_OUT_OF_SERVICE = (WorkerState.DRAINING, WorkerState.QUARANTINED, WorkerState.OFFLINE)


class Admin(Identities):
    """Reached as `grid.admin`. Most calls need an administrator's token. None asks first."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def doctor(self) -> Diagnosis:
        """Returns within seconds, even if the API does not answer."""
        from idlegrid._doctor import diagnose

        return diagnose(self._connection)

    def queues(self) -> list[QueueStatus]:
        return self._connection.get("/queues", list[QueueStatus])

    def peek(self, queue: str = "parked", limit: int = 20) -> list[ParkedMessage]:
        """The oldest parked messages, which stay as they are."""
        if not 1 <= limit <= MAX_PEEKED:
            raise InvalidError(f"limit: from 1 to {MAX_PEEKED} messages can be peeked, not {limit}")
        return self._connection.get(named_route("queue", queue, "messages"), list[ParkedMessage], limit=limit)

    def replay(self, queue: str = "parked", limit: int | None = None) -> Cleared:
        """Sends those that are parked now, or the oldest `limit`, back to the queues that they came from."""
        return self._clear(named_route("queue", queue, "replay"), limit)

    def purge(self, queue: str = "parked", limit: int | None = None) -> Cleared:
        """Destroys those that are parked now, or the oldest `limit`."""
        return self._clear(named_route("queue", queue, "purge"), limit)

    def drain(self, worker: str, *, wait: bool = False, timeout: Duration | None = None) -> list[WorkerStatus]:
        """Gives the workers of this name no more jobs. With `wait`, returns when they run none, or TimeoutError."""
        seconds = seconds_in(timeout)
        drained = self._connection.call("POST", named_route("worker", worker, "drain"), list[WorkerStatus])
        if not wait:
            return drained
        connection = self._connection.patient(seconds)
        draining = _Draining(worker)
        return _poll(connection, lambda: draining.over(connection.get("/workers", list[WorkerStatus])), draining.lag)

    def resume(self, worker: str) -> list[WorkerStatus]:
        """Ends a drain or a quarantine."""
        return self._connection.call("POST", named_route("worker", worker, "resume"), list[WorkerStatus])

    def promote(
        self,
        worker: str,
        *,
        recruit: str | None = None,
        wait: bool = True,
        timeout: Duration | None = None,
        on_progress: Callable[[str], None] = lambda stage: None,
    ) -> list[WorkerStatus]:
        """Makes it the master of a grid of its own, for the workers that satisfy `recruit`, or those on its subnet.

        With `wait`, returns when it leads; or raises ConflictError if it cannot, or TimeoutError.
        """
        from idlegrid._promoting import Promoting

        seconds, path = seconds_in(timeout), named_route("worker", worker, "promote")
        promoted = self._connection.call("POST", path, list[WorkerStatus], {"recruit": recruit})
        if not wait:
            return promoted
        connection, promoting = self._connection.patient(seconds), Promoting(worker, on_progress)
        own = with_query("/workers", name=worker)
        return [_poll(connection, lambda: promoting.over(connection.get(own, list[WorkerStatus])), promoting.lag)]

    def demote(
        self,
        worker: str,
        *,
        wait: bool = True,
        timeout: Duration | None = None,
        on_progress: Callable[[str], None] = lambda stage: None,
    ) -> list[WorkerStatus]:
        """Ends its promotion. With `wait`, returns when its work and its recruits are back, or TimeoutError."""
        from idlegrid._promoting import Demoting

        seconds = seconds_in(timeout)
        before = self._connection.get(with_query("/workers", name=worker), list[WorkerStatus])
        demoted = self._connection.call("POST", named_route("worker", worker, "demote"), list[WorkerStatus])
        if before and not any(each.promotion for each in before):
            on_progress(f"{worker} was not promoted, so nothing has changed")
        if not wait:
            return demoted
        connection, demoting = self._connection.patient(seconds), Demoting(worker, on_progress)
        everyone = with_query("/workers", brief="true")
        _poll(connection, lambda: demoting.over(connection.get(everyone, list[WorkerStatus])), demoting.lag)
        return connection.get(with_query("/workers", name=worker), list[WorkerStatus])

    def users(self) -> list[UserStatus]:
        """Those that have jobs, recent usage or settings."""
        return self._connection.get("/users", list[UserStatus])

    def set_user(
        self,
        name: str,
        *,
        weight: float | UnsetType = UNSET,
        max_running: int | UnsetType | None = UNSET,
        groups: Names | UnsetType = UNSET,
        max_queued: int | Default | UnsetType | None = UNSET,
        max_stored: int | str | UnsetType | None = UNSET,
        max_reserved: int | str | UnsetType | None = UNSET,
    ) -> UserStatus:
        """What is left out stays as it is. None lifts a limit, and "default" makes a quota follow the grid's."""
        from idlegrid._policies import user_change

        change = user_change(
            weight=weight,
            max_running=max_running,
            groups=groups,
            max_queued=max_queued,
            max_stored=max_stored,
            max_reserved=max_reserved,
        )
        return self._connection.call("PATCH", named_route("user", name), UserStatus, change)

    def default_quota(self) -> Quota:
        return self._connection.get("/quota", Quota)

    def set_default_quota(
        self, *, max_queued: int | UnsetType | None = UNSET, max_stored: int | str | UnsetType | None = UNSET
    ) -> Quota:
        """For every user who has none of their own. What is left out stays as it is, and None lifts a limit."""
        from idlegrid._policies import quota_change

        return self._connection.call(
            "PATCH", "/quota", Quota, quota_change(max_queued=max_queued, max_stored=max_stored)
        )

    def audit(
        self,
        *,
        user: str | None = None,
        action: str | None = None,
        subject: str | None = None,
        outcome: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> Iterator[AuditEntry]:
        """The audit log, newest first, read a page at a time. A duration stands for so long ago."""
        return read_entries(self._connection, since, until, user=user, action=action, subject=subject, outcome=outcome)

    def groups(self) -> list[GroupStatus]:
        return self._connection.get("/groups", list[GroupStatus])

    def set_group(
        self,
        name: str,
        *,
        administrators: Names | UnsetType = UNSET,
        hours: str | UnsetType | None = UNSET,
        time_zone: str | UnsetType = UNSET,
        disk: int | str | UnsetType | None = UNSET,
        allowed: Names | UnsetType | None = UNSET,
        preferred: Names | UnsetType = UNSET,
        prices: float | str | Mapping[str, float] | Prices | UnsetType | None = UNSET,
    ) -> GroupStatus:
        """What is left out stays as it is, and None lifts a limit. A new group's hours are in this machine's zone."""
        from idlegrid._policies import group_change, time_zone_for

        change = group_change(
            administrators=administrators,
            hours=hours,
            time_zone=time_zone,
            disk=disk,
            allowed=allowed,
            preferred=preferred,
            prices=prices,
        )
        if isinstance(hours, str) and time_zone is UNSET:
            change.time_zone = time_zone_for(name, self.groups())
        return self._connection.call("PATCH", named_route("group", name), GroupStatus, change)

    def remove_group(self, name: str) -> list[GroupStatus]:
        """Forgets what is set for it, so that anyone may use its workers at any time. Returns the groups."""
        return self._connection.call("DELETE", named_route("group", name), list[GroupStatus], repeatable=False)

    def set_prices(
        self, *, cpu: float | UnsetType = UNSET, memory: float | UnsetType = UNSET, gpu: float | UnsetType = UNSET
    ) -> PriceList:
        """For an hour of a CPU, a GiB and a GPU, on workers whose group has none. What is left out stays as it is."""
        from idlegrid._policies import price_change

        change = price_change({"cpu": cpu, "memory": memory, "gpu": gpu})
        return self._connection.call("PATCH", "/prices", PriceList, change)

    def retention(self) -> Retention:
        return self._connection.get("/retention", Retention)

    def set_retention(self, period: Duration | None) -> Retention:
        """Has every application deleted this long after it ended, those that have ended already too. None: never."""
        return self._connection.call("PUT", "/retention", Retention, retention_for(period))

    def warehouses(self) -> list[WarehouseStatus]:
        return self._connection.get("/warehouses", list[WarehouseStatus])

    def repair_warehouses(
        self, *, without: str | None = None, timeout: Duration | None = None
    ) -> list[WarehouseStatus]:
        """Has every file checked and every missing copy made, and returns when that is done.

        The copies in the warehouse named by `without` do not count, so that it can be retired afterwards.
        """
        connection = self._connection.patient(seconds_in(timeout))
        self._connection.call("POST", with_query("/warehouses/repair", without=without, wait=0), list[WarehouseStatus])

        def over() -> list[WarehouseStatus] | None:
            found = connection.get("/warehouses", list[WarehouseStatus])
            return None if any(each.repairing for each in found) else found

        return _poll(connection, over, lambda: "the repair has not ended, and goes on")

    def forget_warehouse(self, name: str) -> list[WarehouseStatus]:
        """Stops waiting for one that will not come back. Its files are left as they are."""
        return self._connection.call("DELETE", named_route("warehouse", name), list[WarehouseStatus], repeatable=False)

    def migrations(self) -> Migrations:
        return self._connection.get("/migrations", Migrations)

    def migrate(self, timeout: Duration | None = None) -> list[KeptStore]:
        """Applies the migrations that wait, and returns those stores when they are done. It cannot be undone."""
        connection = self._connection.patient(seconds_in(timeout))
        migrating = _Migrating(connection, self._connection.call("POST", "/migrations", Migrations).pending)
        return _poll(connection, migrating.over, migrating.lag)

    def _clear(self, path: str, limit: int | None) -> Cleared:
        if limit is not None and limit < 0:
            raise InvalidError(f"limit: {limit} is not a number of messages")
        total = Cleared()
        while True:
            try:
                part = self._connection.call("POST", path, Cleared, Portion(limit), repeatable=False)
            except (UnavailableError, ConflictError) as error:
                if total.messages:
                    error.add_note(f"{total.messages:,} messages had been dealt with before that")
                raise
            total.messages += part.messages
            total.kept += part.kept
            if not (limit := part.remaining):
                return total


class _Draining:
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


class _Migrating:
    def __init__(self, connection: Connection, stores: list[KeptStore]) -> None:
        self._connection = connection
        self._wanted = {(store.service, store.title) for store in stores}
        self._allowed_at = time.monotonic()

    def over(self) -> list[KeptStore] | None:
        """A store that is not listed is not done: its process may have died midway."""
        method = "GET"
        if time.monotonic() - self._allowed_at > TICK:
            # The permission may have been lost, or its process restarted.
            method, self._allowed_at = "POST", time.monotonic()
        stores = self._connection.call(method, "/migrations", Migrations).stores
        done = [store for store in stores if (store.service, store.title) in self._wanted and not store.pending]
        return done if len(done) == len(self._wanted) else None

    def lag(self) -> str:
        return "the migration has not ended, and goes on; the service's log and `idlegrid migrate` show how it stands"


def retention_for(period: Duration | None) -> Retention:
    seconds = seconds_in(period)
    if seconds is not None and not _SHORTEST_RETENTION <= seconds <= _LONGEST_RETENTION:
        raise InvalidError("a retention period is from 1 second to 300 years; to keep everything, turn it off")
    return Retention(seconds)


def _poll(connection: Connection, outcome: Callable[[], T | None], lag: Callable[[], str]) -> T:
    while (found := outcome()) is None:
        if not connection.seconds_left():
            raise TimeoutError(lag())
        time.sleep(min(_POLL_SECONDS, connection.seconds_left()))
    return found
