"""Which graphical sessions there are, and for one that no other probe can see into, whether it calls itself idle."""

import math
import os
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from idlegrid_model.words import count
from idlegrid_worker.owner.senses.bus import Bus, NoSuchServiceError
from idlegrid_worker.owner.senses.sight import Desktop, Sight, wayland_of, x11_of

_SERVICE = "org.freedesktop.login1"
_SIGNS_OF_LOGIND = ("/run/dbus/system_bus_socket", "/run/systemd/seats")
_LIST_EVERY = 2.0


class _Session(NamedTuple):
    path: str
    name: str
    user: int
    kind: str
    is_login_screen: bool


class Logind:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._has_address = "DBUS_SYSTEM_BUS_ADDRESS" in variables
        self._bus = Bus("system", _SERVICE)
        self._sessions: list[_Session] = []
        self._listed_at = -math.inf

    def __call__(self) -> Sight | None:
        if not (self._has_address or all(map(os.path.exists, _SIGNS_OF_LOGIND))):
            return None
        try:
            return self._look(time.monotonic() > self._listed_at + _LIST_EVERY)
        except NoSuchServiceError:
            return None
        except OSError:
            # A session may have closed while it was being asked.
            return self._look(True)

    def _look(self, list_again: bool) -> Sight:
        if list_again:
            rows = self._bus.call("/org/freedesktop/login1", f"{_SERVICE}.Manager", "ListSessions", "a(susso)")
            self._sessions = [session for _, user, _, _, path in rows if (session := self._graphical(path, user))]
            self._listed_at = time.monotonic()
        desktops = tuple(map(self._desktop, self._sessions))
        return Sight(detail=count(len(desktops), "graphical session"), unseen=desktops)

    def _graphical(self, path: str, user: int) -> _Session | None:
        if (kind := self._get(path, "Type", "s")) not in ("x11", "wayland") or not self._get(path, "Active", "b"):
            return None
        name = wayland_of(user) if kind == "wayland" else self._get(path, "Display", "s") or x11_of(user)
        return _Session(path, name, user, kind.capitalize(), self._get(path, "Class", "s") == "greeter")

    def _desktop(self, session: _Session) -> Desktop:
        idle = math.inf if session.is_login_screen else None
        if idle is None and self._get(session.path, "IdleHint", "b"):
            idle = max(0.0, time.monotonic() - self._get(session.path, "IdleSinceHintMonotonic", "t") / 1e6)
        trouble = f"no probe can see into the {session.kind} session, and it has not told logind that it is idle"
        return Desktop(session.name, trouble, idle, session.user)

    def _get(self, path: str, name: str, signature: str) -> Any:
        return self._bus.get(path, f"{_SERVICE}.Session", name, signature)
