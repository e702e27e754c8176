"""The idle time of this account's own Wayland session: from the compositor, or from GNOME, which has its own way."""

import contextlib
import os
import struct
import sys
import time
from collections.abc import Iterator, Mapping

from idlegrid_worker.owner.senses.bus import Bus
from idlegrid_worker.owner.senses.sight import Desktop, Sight, wayland_of
from idlegrid_worker.owner.senses.wire import Wire

assert sys.platform == "linux"

_MUTTER = "org.gnome.Mutter.IdleMonitor"
_RETRY_AFTER = 5.0
_IDLE_AFTER_MS = 500
_DISPLAY, _REGISTRY, _LISTED, _SEAT, _NOTIFIER, _NOTIFICATION, _PING = range(1, 8)
_STANDARD, _OLDER = "ext_idle_notifier_v1", "org_kde_kwin_idle"


class _Compositor:
    """It tells when input has stopped and when it starts again."""

    def __init__(self, path: str) -> None:
        self._wire = Wire(path)
        self._idle_since: float | None = None
        try:
            self._subscribe()
        except OSError:
            self.close()
            raise

    def idle(self) -> float:
        for sender, event, _ in self._events(_PING):
            if sender == _NOTIFICATION:
                self._idle_since = time.monotonic() - _IDLE_AFTER_MS / 1000 if event == 0 else None
        return 0.0 if self._idle_since is None else time.monotonic() - self._idle_since

    def close(self) -> None:
        self._wire.close()

    def _subscribe(self) -> None:
        self._send(_DISPLAY, 1, _REGISTRY)
        offered: dict[str, int] = {}
        for _, _, body in (each for each in self._events(_LISTED) if each[:2] == (_REGISTRY, 0)):
            number, length = struct.unpack_from("II", body)
            offered.setdefault(body[8 : 7 + length].decode(), number)
        protocol = next((name for name in (_STANDARD, _OLDER) if name in offered), None)
        if protocol is None or "wl_seat" not in offered:
            raise OSError("its compositor does not tell of idleness")
        self._send(_REGISTRY, 0, offered["wl_seat"], "wl_seat", 1, _SEAT)
        self._send(_REGISTRY, 0, offered[protocol], protocol, 1, _NOTIFIER)
        if protocol == _STANDARD:
            self._send(_NOTIFIER, 1, _NOTIFICATION, _IDLE_AFTER_MS, _SEAT)
        else:
            self._send(_NOTIFIER, 0, _NOTIFICATION, _SEAT, _IDLE_AFTER_MS)

    def _events(self, marker: int) -> Iterator[tuple[int, int, bytes]]:
        """Up to the answer to a request sent now, so that a compositor that hangs is not taken for an idle one."""
        self._send(_DISPLAY, 0, marker)
        while True:
            sender, size_and_event = struct.unpack("II", self._wire.receive(8))
            body = self._wire.receive((size_and_event >> 16) - 8)
            if sender == marker:
                return
            yield sender, size_and_event & 0xFFFF, body

    def _send(self, receiver: int, request: int, *arguments: int | str) -> None:
        body = b"".join(
            struct.pack("I", each)
            if isinstance(each, int)
            else struct.pack(f"I{len(each) // 4 * 4 + 4}s", len(each) + 1, each.encode())
            for each in arguments
        )
        self._wire.send(struct.pack("II", receiver, (8 + len(body)) << 16 | request) + body)


class Wayland:
    def __init__(self, variables: Mapping[str, str]) -> None:
        runtime = variables.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
        names = [variables["WAYLAND_DISPLAY"]] if variables.get("WAYLAND_DISPLAY") else ["wayland-0", "wayland-1"]
        self._paths = [os.path.join(runtime, name) for name in names]
        self._mutter = Bus("user", _MUTTER)
        self._compositor: _Compositor | None = None
        self._is_gnome = False
        self._retry_at = 0.0
        self._trouble = ""

    def __call__(self) -> Sight | None:
        if (path := next(filter(os.path.exists, self._paths), None)) is None:
            return None
        session = wayland_of(os.getuid())
        if time.monotonic() >= self._retry_at:
            try:
                return Sight(self._idle(path), seen=frozenset({session}))
            except ConnectionRefusedError:
                return None
            except OSError as error:
                if self._compositor is not None:
                    self._compositor.close()
                self._compositor, self._is_gnome = None, False
                self._trouble, self._retry_at = str(error), time.monotonic() + _RETRY_AFTER
        return Sight(unseen=(Desktop(session, f"no probe can see into the Wayland session: {self._trouble}"),))

    def _idle(self, path: str) -> float:
        if self._is_gnome:
            return self._ask_gnome()
        if self._compositor is None:
            with contextlib.suppress(OSError):
                idle, self._is_gnome = self._ask_gnome(), True
                return idle
            self._compositor = _Compositor(path)
        return self._compositor.idle()

    def _ask_gnome(self) -> float:
        return float(self._mutter.call("/org/gnome/Mutter/IdleMonitor/Core", _MUTTER, "GetIdletime", "t")) / 1000
