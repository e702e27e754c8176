"""Which workers are still there: announcements keep their attempts alive, and dead-lettered notices end them."""

from idlegrid_coordinator.core.jobs import losses
from idlegrid_coordinator.core.state.open_attempts import Session
from idlegrid_coordinator.core.state.partition import GatewaySighting, Partition
from idlegrid_coordinator.core.workers import inventories
from idlegrid_model import routes
from idlegrid_model.messages import (
    Announcement,
    GatewayLost,
    Notice,
    RollCall,
    SessionsUnheard,
    SocketsClosed,
)
from idlegrid_model.routes import Grace
from idlegrid_model.timing import STALE_AFTER, TICK

_GATEWAY_SEEN_WITHIN = 1.5 * TICK


def on_announcement(partition: Partition, announcement: Announcement) -> None:
    now = partition.now.monotonic
    partition.gateways[announcement.gateway] = GatewaySighting(now, now - announcement.uptime)
    for at, inventory in announcement.sessions:
        if at.session in partition.sessions or inventory.holdings:
            inventories.on_inventory(partition, at, inventory)


def on_notice(partition: Partition, notice: Notice) -> None:
    sessions = _named_by(partition, notice)
    if not sessions:
        return
    if not _workers_could_return(partition, notice):
        # The partition's own notices need no second round: `on_tick` sends new ones.
        if not isinstance(notice, SessionsUnheard):
            partition.send(routes.partition(partition.number).after(notice.grace), notice)
        return
    for session in sessions:
        message = f"worker {session.at.worker} went away, and did not come back within {notice.grace.value} s"
        for assignment in list(session.assignments.values()):
            for job in list(assignment.attempts):
                losses.write_off(partition, assignment, job, message)


def on_tick(partition: Partition) -> None:
    """Without it, a session whose notice went astray would keep its jobs for ever."""
    now = partition.now.monotonic
    partition.gateways = {name: seen for name, seen in partition.gateways.items() if now - seen.heard < STALE_AFTER}
    suspect(partition, [session for session in partition.sessions.values() if now - session.heard > STALE_AFTER])


def suspect(partition: Partition, sessions: list[Session]) -> None:
    if not sessions:
        return
    partition.suspicions += 1
    for session in sessions:
        session.suspicion = session.suspicion or partition.suspicions
        session.heard = partition.now.monotonic
    notice = SessionsUnheard(Grace.LONG, (partition.epoch, partition.suspicions))
    partition.send(routes.partition(partition.number).after(notice.grace), notice)
    partition.send(routes.GATEWAYS, RollCall())


def _named_by(partition: Partition, notice: Notice) -> list[Session]:
    """Leaves out the sessions that have been announced since the notice was written."""
    sessions = partition.sessions
    match notice:
        case SocketsClosed():
            closed = {at.session: at.connection for at in notice.sessions if at.session in sessions}
            return [sessions[id] for id, connection in closed.items() if sessions[id].at.connection <= connection]
        case GatewayLost():
            return [session for session in sessions.values() if session.at.gateway == notice.gateway]
        case SessionsUnheard(suspicion=(partition.epoch, number)):
            return [session for session in sessions.values() if session.suspicion and session.suspicion <= number]
    return []


def _workers_could_return(partition: Partition, notice: Notice) -> bool:
    """Time in a grace queue passes while the grid is down. It counts only if we could have heard from the worker."""
    now, grace = partition.now.monotonic, notice.grace.value
    lost = notice.gateway if isinstance(notice, GatewayLost) else None
    return now - partition.loaded_at >= grace and any(
        name != lost and now - seen.heard <= _GATEWAY_SEEN_WITHIN and now - seen.up_since >= grace
        for name, seen in partition.gateways.items()
    )
