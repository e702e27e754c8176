"""The idle time of X displays, each asked through a child process."""

import contextlib
import math
import os
import subprocess
import sys
import time
from collections.abc import Collection, Sequence

from idlegrid_worker.owner.senses.processes import is_descendant
from idlegrid_worker.owner.senses.sight import Desktop, Sight, wayland_of, x11_of
from idlegrid_worker.owner.senses.x11_displays import SOCKETS, listening_displays, server_on, socket_owner

assert sys.platform == "linux"

_CHILD = os.path.join(os.path.dirname(__file__), "x11_child.py")
_SEARCH_EVERY = 10.0
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 30.0
_ON_A_SCREEN = ("X", "Xorg", "Xorg.bin")


class Display:
    def __init__(self, name: str, user: int | None, cookie_files: Sequence[str], *, essential: bool) -> None:
        """One that is not `essential` is on a screen, where other probes may make up for it."""
        self._name = name
        self._user = user
        self._cookie_files = cookie_files
        self._essential = essential
        self._child: subprocess.Popen[bytes] | None = None
        self._trouble = ""
        self._retry_at, self._retry_after = -math.inf, _FIRST_RETRY

    def look(self) -> Sight:
        if self._child is not None or time.monotonic() >= self._retry_at:
            # A child that has worked may only have been killed.
            answer = (self._child and self._ask()) or self._ask()
            if answer.isdigit():
                self._retry_after = _FIRST_RETRY
                names = [self._name.removesuffix(".0"), *([] if self._user is None else [x11_of(self._user)])]
                return Sight(int(answer) / 1000, seen=frozenset(names))
            self._trouble = f"the display {self._name} {answer or 'does not answer'}"
            self._retry_at = time.monotonic() + self._retry_after
            self._retry_after = min(2 * self._retry_after, _LONGEST_RETRY)
        if self._essential:
            raise OSError(self._trouble)
        return Sight(unseen=(Desktop(self._name, self._trouble),))

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with contextlib.suppress(OSError), child:
                child.kill()

    def _ask(self) -> str:
        child = self._child = self._child or subprocess.Popen(
            [sys.executable, "-I", "-S", _CHILD, self._name, *self._cookie_files],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert child.stdin and child.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), b"\n")
        if not (answer := child.stdout.readline().decode().strip()).isdigit():
            self.close()
        return answer


class X11:
    def __init__(self, named: Collection[str], *, search: bool) -> None:
        self._named = named
        self._search = search
        self._displays: dict[tuple[str, frozenset[str]], Display | Desktop | None] = {}
        self._searched: tuple[int, float] = (0, -math.inf)

    def __call__(self) -> Sight | None:
        self._find_displays()
        found = self._displays.values()
        sights = [each.look() for each in found if isinstance(each, Display)]
        unseen = [each for each in found if isinstance(each, Desktop)] + [d for sight in sights for d in sight.unseen]
        if not sights and not unseen:
            return None
        seen = frozenset(name for sight in sights for name in sight.seen)
        detail = ", ".join(sorted(name for name in seen if ":" in name))
        return Sight(
            min((each.idle for each in sights), default=math.inf), detail and f"on {detail}", seen, tuple(unseen)
        )

    def close(self) -> None:
        self._keep({})

    def _find_displays(self) -> None:
        now, changed = time.monotonic(), os.stat(SOCKETS).st_mtime_ns if os.path.isdir(SOCKETS) else 0
        if changed == self._searched[0] and now < self._searched[1] + _SEARCH_EVERY:
            return
        self._searched = (changed, now)
        listening = listening_displays()
        keys = [(name, listening.pop(name.removesuffix(".0"), frozenset())) for name in self._named]
        keys += listening.items() if self._search else ()
        self._keep({key: self._displays[key] if key in self._displays else self._meet(*key) for key in keys})

    def _keep(self, displays: dict[tuple[str, frozenset[str]], Display | Desktop | None]) -> None:
        for key, display in self._displays.items():
            if key not in displays and isinstance(display, Display):
                display.close()
        self._displays = displays

    def _meet(self, name: str, sockets: frozenset[str]) -> Display | Desktop | None:
        """None for a display that nobody sits at."""
        server, own_cookies = server_on(sockets), os.environ.get("XAUTHORITY") or os.path.expanduser("~/.Xauthority")
        user = server.user if server else socket_owner(name)
        is_trusted = name in self._named or user in (0, os.getuid())
        cookie_files = [*(server.cookie_files if server else ()), own_cookies if is_trusted else os.devnull]
        if name in self._named:
            return Display(name, user, cookie_files, essential=True)
        if server and (is_descendant(server.pid) or (server.program == "Xvfb" and self._named)):
            return None
        # Of a socket with no server that we could have seen, a compositor is waiting to start Xwayland on demand.
        if server.program == "Xwayland" if server else user is not None and os.getuid() in (0, user):
            return Desktop(wayland_of(user or 0), f"no probe can see the Wayland session on {name}")
        return Display(name, user, cookie_files, essential=server is not None and server.program not in _ON_A_SCREEN)
