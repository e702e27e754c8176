"""Orders that concern other workers and other grids."""

from msgspec import Struct

from idlegrid_model.promotions import Charter, Seat
from idlegrid_model.protocol.frames import Frame, Seconds
from idlegrid_model.reach import LISTEN_FOR, Probe
from idlegrid_model.shapes import Shape


class Listen(Frame, kw_only=True):
    """Keep a port open for other workers, and try to reach these. What comes of it is in `Capacity.reach`."""

    seconds: Seconds = LISTEN_FOR
    probes: list[Probe] = []


class Wanted(Struct):
    key: int
    """The scheduler uses each for one shape only, even across its restarts."""

    shape: Shape
    """As the host is to see it, with `guest`."""

    count: int
    expected_seconds: float | None = None


class Overflow(Frame, kw_only=True):
    """To a bridge: all that cannot start here and may cross it, the most urgent first. It is sent again on the tick."""

    wanted: list[Wanted]


class Posting(Frame, kw_only=True):
    """A worker's whole part in a tree of masters. It is sent again on the tick; an empty one says to work here."""

    charter: Charter | None = None
    """If it is promoted."""

    seat: Seat | None = None
    """Of the master that it is to work for, or that its own grid is."""

    admitted: bool = False
    """That master has enrolled it."""

    dismissed: list[str] = []
    """The terms of the masters that it is to leave without finishing its jobs."""
