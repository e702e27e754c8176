"""The other grids that this one's jobs may run in. The bridge to each is an enrolled machine of the flock's name."""

from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec.structs import asdict, replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model import routes
from idlegrid_model.bridges import BridgeStatus
from idlegrid_model.errors import ConflictError, NotFoundError, TooLargeError
from idlegrid_model.flock_messages import AddFlock, FlocksChanged, KeptFlock, ListFlocks, RemoveFlock, TendFlocks
from idlegrid_model.flocks import MAX_FLOCKS, Flock, FlockState, FlockStatus
from idlegrid_model.identities import Enrol, ListMachines, Machine, RevokeMachine
from idlegrid_model.messages import FlockRule, Restriction
from idlegrid_model.timing import STALE_AFTER
from idlegrid_model.tokens import ADMIN_USER, Caller, Role
from idlegrid_model.words import suggestion

WITHDRAWAL = timedelta(seconds=60)
"""How long the bridge of a flock that is removed has to bring its jobs home."""

_STALE = timedelta(seconds=STALE_AFTER)
_GRID = Caller(ADMIN_USER, Role.ADMIN)


class Flocks:
    def __init__(
        self,
        desk: Desk,
        machines: Handlers,
        restrictions: Callable[[], dict[str, Restriction]],
        tell_scheduler: Callable[[dict[str, FlockRule]], None],
    ) -> None:
        self._desk, self._machines = desk, machines
        self._restrictions, self._tell_scheduler = restrictions, tell_scheduler
        self._kept = desk.stored("flock", KeptFlock)
        self._loaded = desk.now
        self._heard: dict[str, tuple[BridgeStatus, datetime]] = {}
        self.handlers: Handlers = {
            AddFlock: self._add,
            ListFlocks: lambda _: [self._status(each) for _, each in sorted(self._present().items())],
            RemoveFlock: self._remove,
            TendFlocks: self._tend,
        }
        tell_scheduler(self._rules())

    def on_tick(self) -> None:
        if self._kept:
            self._desk.send(routes.EVERYONE, FlocksChanged())
        for kept in list(self._kept.values()):
            if kept.removed is not None and self._desk.now - kept.removed > WITHDRAWAL:
                self._drop(kept)

    def _present(self) -> dict[str, KeptFlock]:
        return {name: kept for name, kept in self._kept.items() if kept.removed is None}

    def _add(self, request: AddFlock) -> FlockStatus:
        kept, name = request.kept, request.kept.flock.name
        self._check(kept.flock)
        old = self._kept.get(name)
        if old is not None and old.removed is None and self._is_enrolled(old):
            kept = replace(kept, nonce=old.nonce, machine=old.machine, flock=replace(kept.flock, added=old.flock.added))
        else:
            if (holder := self._holder_of(name)) is not None and (old is None or holder.id != old.machine):
                raise ConflictError(f"a machine has enrolled as {name!r}; give the flock another name")
            if old is not None:
                self._drop(old)
            self._machines[Enrol](request.enrolment)
        if old is None or (old.sealed_token, old.flock.url) != (kept.sealed_token, kept.flock.url):
            self._heard[kept.machine] = (BridgeStatus(), self._desk.now)
        self._store(kept)
        return self._status(kept)

    def _check(self, new: Flock) -> None:
        present = self._present()
        if (old := present.pop(new.name, None)) is not None and not _lead_alike(old.flock, new):
            other = "grid" if old.flock.host != new.host else f"user, {old.flock.host_user}"
            raise ConflictError(f"the flock {new.name} is for another {other}; remove it first, or choose another name")
        if len(present) >= MAX_FLOCKS:
            raise TooLargeError(f"this grid has {MAX_FLOCKS} flocks, which is the limit")
        for name, kept in present.items():
            if _lead_alike(kept.flock, new):
                raise ConflictError(f"the flock {name} leads to that grid already, as {new.host_user}")

    def _remove(self, request: RemoveFlock) -> Flock:
        if (kept := self._present().get(name := request.name)) is None:
            raise NotFoundError(f"there is no flock {name!r}{suggestion(name, self._present())}")
        self._store(replace(kept, removed=self._desk.now))
        return kept.flock

    def _tend(self, request: TendFlocks) -> list[KeptFlock]:
        for kept in list(self._kept.values()):
            if kept.removed is not None and kept.machine in request.withdrawn:
                self._drop(kept)
            elif (status := request.bridges.get(kept.machine)) is not None:
                self._heard[kept.machine] = (status, self._desk.now)
        return list(self._kept.values())

    def _store(self, kept: KeptFlock) -> None:
        self._kept[kept.flock.name] = kept
        self._desk.store("flock", kept.flock.name, kept)
        self._tell_scheduler(self._rules())
        self._desk.send(routes.EVERYONE, FlocksChanged())

    def _drop(self, kept: KeptFlock) -> None:
        if self._is_enrolled(kept):
            self._machines[RevokeMachine](RevokeMachine(_GRID, kept.flock.name))
        del self._kept[kept.flock.name]
        self._heard.pop(kept.machine, None)
        self._desk.remove("flock", kept.flock.name)

    def _holder_of(self, name: str) -> Machine | None:
        machines = self._machines[ListMachines](ListMachines(_GRID, name))
        assert isinstance(machines, list)
        return next((each for each in machines if not each.revoked), None)

    def _is_enrolled(self, kept: KeptFlock) -> bool:
        return (holder := self._holder_of(kept.flock.name)) is not None and holder.id == kept.machine

    def _rules(self) -> dict[str, FlockRule]:
        return {
            name: FlockRule(each.machine, each.flock.host, each.flock.users) for name, each in self._present().items()
        }

    def _status(self, kept: KeptFlock) -> FlockStatus:
        status, heard = self._heard.get(kept.machine, (BridgeStatus(), max(self._loaded, kept.flock.added)))
        if not self._is_enrolled(kept):
            status = BridgeStatus(state="refused", message="its machine has been revoked; add the flock again")
        elif self._desk.now - heard > _STALE:
            status = BridgeStatus(state="unreachable", message="no worker gateway runs its bridge")
        state, message = _state_of(status, self._restrictions().get(kept.flock.name))
        return FlockStatus(**asdict(kept.flock), state=state, running=status.running, message=message)


def _lead_alike(one: Flock, other: Flock) -> bool:
    return (one.host, one.host_user) == (other.host, other.host_user)


def _state_of(status: BridgeStatus, restriction: Restriction | None) -> tuple[FlockState, str | None]:
    if status.state in ("unreachable", "refused"):
        return FlockState.BROKEN, status.message
    if restriction is not None and restriction.state is not None:
        return FlockState(restriction.state), restriction.message
    if status.state == "connecting":
        return FlockState.STARTING, status.message
    return FlockState.BUSY if status.running or status.queued else FlockState.IDLE, status.message
