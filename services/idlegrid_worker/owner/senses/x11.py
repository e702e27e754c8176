"""The idle time of this machine's X displays."""

import math
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from idlegrid_worker.owner.senses.processes import is_descendant
from idlegrid_worker.owner.senses.sight import Desktop, Sight, wayland_of, x11_of
from idlegrid_worker.owner.senses.x11_client import SOCKETS, Client, read_cookies
from idlegrid_worker.owner.senses.x11_displays import Server, listening_displays, server_on, socket_owner

assert sys.platform == "linux"

_SEARCH_EVERY = 10.0
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 30.0
_ON_A_SCREEN = ("X", "Xorg", "Xorg.bin")


class _Display:
    def __init__(self, number: int, user: int | None, cookies: Callable[[], Iterable[bytes]], essential: bool) -> None:
        """One that is not `essential` is on a screen, where other probes may make up for it."""
        self._number = number
        self._names = frozenset([f":{number}", *([] if user is None else [x11_of(user)])])
        self._cookies = cookies
        self._essential = essential
        self._client: Client | None = None
        self._trouble = ""
        self._retry_at, self._retry_after = -math.inf, _FIRST_RETRY

    def look(self) -> Sight:
        if time.monotonic() >= self._retry_at:
            try:
                self._client = self._client or Client(self._number, self._cookies())
                idle, self._retry_after = self._client.idle(), _FIRST_RETRY
                return Sight(idle, seen=self._names)
            except OSError as error:
                self.close()
                self._trouble = f"the display :{self._number} cannot be asked: {error.strerror or error}"
                self._retry_at = time.monotonic() + self._retry_after
                self._retry_after = min(2 * self._retry_after, _LONGEST_RETRY)
        if self._essential:
            raise OSError(self._trouble)
        return Sight(unseen=(Desktop(f":{self._number}", self._trouble),))

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None


_Found = dict[tuple[int, frozenset[str]], _Display | Desktop | None]
"""By number and sockets, since a new server may take an old one's number."""


class X11:
    def __init__(self, named: Collection[int], *, search: bool) -> None:
        self._named = named
        self._search = search
        self._displays: _Found = {}
        self._searched: tuple[int, float] = (0, -math.inf)

    def __call__(self) -> Sight | None:
        self._find_displays()
        found = self._displays.values()
        sights = [each.look() for each in found if isinstance(each, _Display)]
        unseen = [each for each in found if isinstance(each, Desktop)] + [d for sight in sights for d in sight.unseen]
        if not sights and not unseen:
            return None
        seen = frozenset(name for sight in sights for name in sight.seen)
        detail = ", ".join(sorted(name for name in seen if ":" in name))
        idle = min((each.idle for each in sights), default=math.inf)
        return Sight(idle, detail and f"on {detail}", seen, tuple(unseen))

    def _find_displays(self) -> None:
        now, changed = time.monotonic(), os.stat(SOCKETS).st_mtime_ns if os.path.isdir(SOCKETS) else 0
        if changed == self._searched[0] and now < self._searched[1] + _SEARCH_EVERY:
            return
        self._searched = (changed, now)
        listening, before = listening_displays(), self._displays
        keys = [(number, listening.pop(number, frozenset())) for number in self._named]
        keys += listening.items() if self._search else ()
        self._displays = {key: before.pop(key) if key in before else self._meet(*key) for key in keys}
        for display in before.values():
            if isinstance(display, _Display):
                display.close()

    def _meet(self, number: int, sockets: frozenset[str]) -> _Display | Desktop | None:
        """None for a display that nobody sits at."""
        server, is_named = server_on(sockets), number in self._named
        user = server.user if server else socket_owner(number)
        cookies = partial(_cookies, number, server, is_trusted=is_named or user in (0, os.getuid()))
        if is_named:
            return _Display(number, user, cookies, essential=True)
        if server and (is_descendant(server.pid) or (server.program == "Xvfb" and self._named)):
            return None
        # Of a socket with no server that we could have seen, a compositor is waiting to start Xwayland on demand.
        if server.program == "Xwayland" if server else user is not None and os.getuid() in (0, user):
            return Desktop(wayland_of(user or 0), f"no probe can see the Wayland session on :{number}")
        return _Display(number, user, cookies, essential=server is not None and server.program not in _ON_A_SCREEN)


def _cookies(number: int, server: Server | None, *, is_trusted: bool) -> Iterator[bytes]:
    """Anyone can start a server, so this account's own cookies are not shown to every one."""
    for path in server.cookie_files if server else ():
        yield from read_cookies(path)
    if is_trusted:
        yield from read_cookies(os.environ.get("XAUTHORITY") or os.path.expanduser("~/.Xauthority"), number)
