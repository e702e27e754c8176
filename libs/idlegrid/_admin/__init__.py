"""What an operator does with a grid. The longer of its calls are in this package by subject."""

from collections.abc import Iterator, Mapping

from msgspec import UNSET, UnsetType

from idlegrid._admin import workers
from idlegrid._admin.audit import read_entries
from idlegrid._admin.identities import Identities
from idlegrid._admin.migrations import Migrating
from idlegrid._admin.policies import group_change, price_change, quota_change, retention_for, time_zone_for, user_change
from idlegrid._arguments import Duration, Names, Time, seconds_in
from idlegrid._network.connection import Connection, named_route, with_query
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
from idlegrid_model.storage import WarehouseStatus
from idlegrid_model.views import Retention, WorkerStatus


class Admin(Identities):
    """Reached as `grid.admin`. Most calls need an administrator's token. None asks first."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def doctor(self) -> Diagnosis:
        """Returns within seconds, even if the API does not answer."""
        from idlegrid._admin.doctor import diagnose

        return diagnose(self._connection)

    def queues(self) -> list[QueueStatus]:
        """The broker's queues, with their messages and consumers."""
        return self._connection.get("/queues", list[QueueStatus])

    def peek(self, queue: str = "parked", *, limit: int = 20) -> list[ParkedMessage]:
        """The oldest parked messages, which stay as they are."""
        if not 1 <= limit <= MAX_PEEKED:
            raise InvalidError(f"limit: from 1 to {MAX_PEEKED} messages can be peeked, not {limit}")
        return self._connection.get(named_route("queue", queue, "messages"), list[ParkedMessage], limit=limit)

    def replay(self, queue: str = "parked", *, limit: int | None = None) -> Cleared:
        """Sends those that are parked now, or the oldest `limit`, back to the queues that they came from."""
        return self._clear(named_route("queue", queue, "replay"), limit)

    def purge(self, queue: str = "parked", *, limit: int | None = None) -> Cleared:
        """Destroys those that are parked now, or the oldest `limit`."""
        return self._clear(named_route("queue", queue, "purge"), limit)

    def drain(self, worker: str, *, wait: bool = False, timeout: Duration | None = None) -> list[WorkerStatus]:
        """Gives the workers of this name no more jobs. With `wait`, returns when they run none, or TimeoutError."""
        return workers.drain(self._connection, worker, wait=wait, timeout=timeout)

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
    ) -> list[WorkerStatus]:
        """Makes it the master of a grid of its own, for the workers that satisfy `recruit`, or those on its subnet.

        With `wait`, returns when it leads; or raises ConflictError if it cannot, or TimeoutError.
        """
        return workers.promote(self._connection, worker, recruit=recruit, wait=wait, timeout=timeout)

    def demote(
        self,
        worker: str,
        *,
        wait: bool = True,
        timeout: Duration | None = None,
    ) -> list[WorkerStatus]:
        """Ends its promotion. With `wait`, returns when its work and its recruits are back, or TimeoutError."""
        return workers.demote(self._connection, worker, wait=wait, timeout=timeout)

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
        """That of every user who has none of their own."""
        return self._connection.get("/quota", Quota)

    def set_default_quota(
        self, *, max_queued: int | UnsetType | None = UNSET, max_stored: int | str | UnsetType | None = UNSET
    ) -> Quota:
        """For every user who has none of their own. What is left out stays as it is, and None lifts a limit."""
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
        """The groups of workers, with what is set for each."""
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
        change = price_change({"cpu": cpu, "memory": memory, "gpu": gpu})
        return self._connection.call("PATCH", "/prices", PriceList, change)

    def retention(self) -> Retention:
        """For how many `seconds` an application is kept once it has ended. None is for ever."""
        return self._connection.get("/retention", Retention)

    def set_retention(self, period: Duration | None) -> Retention:
        """Has every application deleted this long after it ended, those that have ended already too. None: never."""
        return self._connection.call("PUT", "/retention", Retention, retention_for(period))

    def warehouses(self) -> list[WarehouseStatus]:
        """Each with its state and what it holds."""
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

        return connection.poll(over, lambda: "the repair has not ended, and goes on")

    def forget_warehouse(self, name: str) -> list[WarehouseStatus]:
        """Stops waiting for one that will not come back. Its files are left as they are."""
        return self._connection.call("DELETE", named_route("warehouse", name), list[WarehouseStatus], repeatable=False)

    def migrations(self) -> Migrations:
        """The stores with their formats, and which of them wait to be migrated."""
        return self._connection.get("/migrations", Migrations)

    def migrate(self, *, timeout: Duration | None = None) -> list[KeptStore]:
        """Applies the migrations that wait, and returns those stores when they are done. It cannot be undone."""
        connection = self._connection.patient(seconds_in(timeout))
        migrating = Migrating(connection, self._connection.call("POST", "/migrations", Migrations).pending)
        return connection.poll(migrating.over, migrating.lag)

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
