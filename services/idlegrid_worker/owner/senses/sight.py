"""What each idle probe sees, and what that comes to. Nothing here does I/O."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

ANYONE = "*"
"""Among what is seen: a desktop whose user is not known is taken to be one of those that report."""


class Desktop(NamedTuple):
    """A graphical session that a probe knows of, but cannot see into."""

    name: str
    """As another probe that can see into it would call it."""

    trouble: str
    idle: float | None = None
    """A rough figure, for want of a better."""

    user: int | None = None
    """Known only where it comes from a list of all the sessions that someone could be using."""


class Sight(NamedTuple):
    idle: float = math.inf
    detail: str = ""
    seen: frozenset[str] = frozenset()
    unseen: tuple[Desktop, ...] = ()


IdleProbe = Callable[[], Sight | None]


def combined(sights: Collection[Sight]) -> tuple[float, str | None]:
    """The idle time that is known, and the trouble with a desktop that somebody may be using unseen."""
    seen = {name for sight in sights for name in sight.seen}
    desktops = [desktop for sight in sights for desktop in sight.unseen]
    # A login screen or another user's session may linger on a display that nobody is looking at.
    desktops = [desktop for desktop in desktops if desktop.user is not None] or desktops
    unseen = [each for each in desktops if seen.isdisjoint((each.name, desktops_of(each.user)))]
    figures = [sight.idle for sight in sights] + [desktop.idle for desktop in unseen if desktop.idle is not None]
    return min(figures, default=math.inf), next((desktop.trouble for desktop in unseen if desktop.idle is None), None)


def desktops_of(user: int | None) -> str:
    return ANYONE if user is None else f"desktops {user}"


def wayland_of(user: int) -> str:
    return f"wayland {user}"


def x11_of(user: int) -> str:
    return f"x11 {user}"
