"""Flocks as users see them: among the workers, with no CPUs."""

from idlegrid_model import VERSION
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkerStatus
from idlegrid_scheduler.bridges.registry import Bridge, Bridges
from idlegrid_scheduler.pool import Pool

NOT_CONNECTED = "its bridge is not connected; `idlegrid flock list` says why"


def flock_statuses(pool: Pool) -> list[WorkerStatus]:
    bridges = pool.bridges
    genuine = bridges.genuine() if bridges.flocks else {}
    return [_status(pool, name, genuine.get(name)) for name in sorted(bridges.flocks)]


def state_of(bridges: Bridges, bridge: Bridge) -> WorkerState:
    capacity = bridge.offer.capacity
    if (restriction := bridges.restriction_on(bridge.name)) and restriction.state:
        return restriction.state
    if capacity.draining:
        return WorkerState.DRAINING
    if capacity.withheld:
        return WorkerState.PAUSED
    return WorkerState.BUSY if capacity.running else WorkerState.IDLE


def restraint_on(bridges: Bridges, bridge: Bridge) -> str | None:
    capacity = bridge.offer.capacity
    if (restriction := bridges.restriction_on(bridge.name)) and restriction.state:
        return restriction.message
    if not bridges.is_open(bridge):
        return "it is stopping" if capacity.draining else "its group is outside its hours"
    return capacity.withheld.message if capacity.withheld else None


def _status(pool: Pool, name: str, bridge: Bridge | None) -> WorkerStatus:
    bridges = pool.bridges
    state, restriction = state_of(bridges, bridge) if bridge else WorkerState.OFFLINE, bridges.restriction_on(name)
    return WorkerStatus(
        name=name,
        state=state,
        platform="",
        version=bridge.offer.ad.version if bridge else VERSION,
        last_seen=bridge.last_seen if bridge else bridges.last_seen.get(name, pool.fleet.wall),
        cpus=0,
        memory=0,
        running=bridge.offer.capacity.running if bridge else 0,
        attributes={"Name": name, "State": state.value},
        message=restraint_on(bridges, bridge) if bridge else NOT_CONNECTED,
        flag=restriction.flag if restriction else None,
        bridge="flock",
    )
