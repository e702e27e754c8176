"""The three requests of the X protocol that tell a display's idle time.

Xlib would end the process when its server goes away, and many desktops lack its screen saver library.
"""

import contextlib
import struct
from collections.abc import Iterable, Iterator

from idlegrid_worker.owner.senses.wire import Wire

SOCKETS = "/tmp/.X11-unix"

_SCHEME = b"MIT-MAGIC-COOKIE-1"
_THIS_MACHINE = (256, 65535)
_LARGEST_COOKIE_FILE = 1 << 20
_ERROR, _REPLY = 0, 1
_QUERY_EXTENSION, _SAVER_QUERY_INFO = 98, 1


class Client:
    """Raises OSError, with words about the display."""

    def __init__(self, number: int, cookies: Iterable[bytes]) -> None:
        self._wire, setup = _admission(number, cookies)
        try:
            vendor_length, formats = struct.unpack_from("<H3xB", setup, 16)
            (self._root,) = struct.unpack_from("<I", setup, 32 + vendor_length + -vendor_length % 4 + 8 * formats)
            if self._extension(b"XWAYLAND"):
                raise OSError("it belongs to a Wayland session")
            if not (saver := self._extension(b"MIT-SCREEN-SAVER")):
                raise OSError("it has no MIT-SCREEN-SAVER extension")
        except (OSError, struct.error) as error:
            self.close()
            raise OSError(str(error)) from None
        self._saver = saver

    def idle(self) -> float:
        reply = self._ask(self._saver, _SAVER_QUERY_INFO, struct.pack("<I", self._root))
        return int.from_bytes(reply[16:20], "little") / 1000

    def close(self) -> None:
        self._wire.close()

    def _extension(self, name: bytes) -> int | None:
        present, opcode = self._ask(_QUERY_EXTENSION, 0, struct.pack("<H2x", len(name)) + _padded(name))[8:10]
        return opcode if present else None

    def _ask(self, major: int, minor: int, body: bytes) -> bytes:
        self._wire.send(struct.pack("<BBH", major, minor, 1 + len(body) // 4) + body)
        # Every client is told of some events, such as a change of keyboard.
        while (message := self._wire.receive(32))[0] != _REPLY:
            if message[0] == _ERROR:
                raise OSError(f"it answers with the error {message[1]}")
        return message


def read_cookies(path: str, number: int | None = None) -> Iterator[bytes]:
    """From an Xauthority file: all, or those for one of this machine's displays."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        while (family := file.read(2)) and file.tell() < _LARGEST_COOKIE_FILE:
            _, display, scheme, cookie = (file.read(int.from_bytes(file.read(2))) for _ in range(4))
            is_wanted = number is None or (int.from_bytes(family) in _THIS_MACHINE and display in (b"", b"%d" % number))
            if scheme == _SCHEME and is_wanted:
                yield cookie


def _admission(number: int, cookies: Iterable[bytes]) -> tuple[Wire, bytes]:
    """With what the server says of itself. Some admit an account without a cookie."""
    for cookie in dict.fromkeys((*cookies, b"")):
        scheme = _SCHEME if cookie else b""
        with contextlib.ExitStack() as on_failure:
            wire = on_failure.enter_context(contextlib.closing(_connect(f"{SOCKETS}/X{number}")))
            wire.send(
                struct.pack("<cxHHHH2x", b"l", 11, 0, len(scheme), len(cookie)) + _padded(scheme) + _padded(cookie)
            )
            status, words = struct.unpack("<B5xH", wire.receive(8))
            if status == _REPLY:
                setup = wire.receive(4 * words)
                on_failure.pop_all()
                return wire, setup
    raise OSError("it does not admit this account")


def _connect(path: str) -> Wire:
    for address in (path, f"\0{path}"):
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError, PermissionError):
            return Wire(address)
    raise OSError("it is not there")


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
