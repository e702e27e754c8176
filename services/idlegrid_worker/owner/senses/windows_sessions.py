"""What other Windows sessions mean for a worker, which cannot see their input. Nothing here does I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from idlegrid_worker.owner.senses.sight import Desktop, Sight


class Session(NamedTuple):
    id: int
    is_open: bool = True
    """Whether someone is logged on, and it is not locked. One that cannot be asked counts as open."""

    idle: float | None = None
    """Windows keeps this only for remote sessions."""


def sight_of(own_idle: float, others: Iterable[Session]) -> Sight:
    opened = [session for session in others if session.is_open]
    return Sight(
        idle=min([own_idle, *(session.idle for session in opened if session.idle is not None)]),
        unseen=tuple(
            Desktop(f"session {session.id}", f"someone is logged on in session {session.id}, which no probe can see")
            for session in opened
            if session.idle is None
        ),
    )
