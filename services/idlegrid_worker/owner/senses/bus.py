"""Just enough D-Bus, through the libsystemd that every machine with logind has."""

import ctypes
import errno
import os
from ctypes import byref, c_char, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

_TYPES: dict[str, Any] = {"s": c_char_p, "o": c_char_p, "b": c_int, "u": c_uint32, "t": c_uint64}
_PROPERTIES = "org.freedesktop.DBus.Properties"


class NoSuchServiceError(OSError):
    pass


class Bus:
    """For one thread. It connects when it is first used, and again after any failure."""

    def __init__(self, kind: str, service: str) -> None:
        """`kind` is `system` or `user`."""
        self._kind = kind
        self._service = service
        self._library: ctypes.CDLL | None = None
        self._bus = c_void_p()

    def call(self, path: str, interface: str, method: str, returns: str, *texts: str) -> Any:
        """`returns` is a signature: a basic type or a structure, perhaps in a variant (`v`) or an array (`a`)."""
        library = self._library = self._library or ctypes.CDLL("libsystemd.so.0")
        if not self._bus:
            self._check(getattr(library, f"sd_bus_open_{self._kind}")(byref(self._bus)))
        reply = c_void_p()
        names = [text.encode() for text in (self._service, path, interface, method)]
        arguments = [text.encode() for text in ("s" * len(texts), *texts)]
        self._check(library.sd_bus_call_method(self._bus, *names, None, byref(reply), *arguments))
        try:
            return self._read(library, reply, returns)
        finally:
            library.sd_bus_message_unref(reply)
            # Signals that nobody asked for would pile up.
            while self._bus and library.sd_bus_process(self._bus, None) > 0:
                pass

    def get(self, path: str, interface: str, name: str, signature: str) -> Any:
        return self.call(path, _PROPERTIES, "Get", f"v{signature}", interface, name)

    def _read(self, library: ctypes.CDLL, message: c_void_p, signature: str) -> Any:
        """None at the end of an array."""
        kind, inner = signature[0], signature[1:].removesuffix(")") if signature[0] == "(" else signature[1:]
        if kind in _TYPES:
            value = _TYPES[kind]()
            self._check(library.sd_bus_message_read_basic(message, c_char(kind.encode()), byref(value)))
            return value.value.decode() if kind in "so" else value.value
        container = c_char(b"r" if kind == "(" else kind.encode())
        if not self._check(library.sd_bus_message_enter_container(message, container, inner.encode())):
            return None
        if kind == "a":
            contents: Any = list(iter(lambda: self._read(library, message, inner), None))
        elif kind == "(":
            contents = tuple(self._read(library, message, each) for each in inner)
        else:
            contents = self._read(library, message, inner)
        self._check(library.sd_bus_message_exit_container(message))
        return contents

    def _check(self, status: int) -> int:
        if status >= 0:
            return status
        # That is how libsystemd says that nothing on the bus has the name.
        if -status == errno.EHOSTUNREACH:
            raise NoSuchServiceError(f"{self._service} is not running")
        if self._library and self._bus:
            self._library.sd_bus_close_unref(self._bus)
            self._bus = c_void_p()
        raise OSError(f"{self._service} cannot be asked: {os.strerror(-status)}")
