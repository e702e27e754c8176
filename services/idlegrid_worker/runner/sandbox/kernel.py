"""The system calls that Python lacks. Each raises OSError."""

import contextlib
import ctypes
import itertools
import os
import struct
import sys
from collections.abc import Collection

assert sys.platform == "linux"

NEW_CLOCKS, NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x80, 0x20000, 0x8000000, 0x10000000
DUMPABLE, KEEP_CAPABILITIES = 4, 8

_DROP_FROM_BOUNDS, _AMBIENT, _RAISE = 24, 47, 2
_NO_SETUID_OR_DEVICES = os.ST_NOSUID | os.ST_NODEV
_REMOUNT, _BIND, _RECURSIVE = 0x20, 0x1000, 0x4000
_DETACH = 2
_CAPABILITIES_HEADER = struct.pack("Ii", 0x20080522, 0)

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | str | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    plain = (os.fsencode(each) if isinstance(each, str) else each for each in arguments)
    result: int = getattr(_libc, name)(*(ctypes.c_long(each) if isinstance(each, int) else each for each in plain))
    if result < 0:
        paths = "".join(f" {each}" for each in arguments[:2] if isinstance(each, str))
        raise OSError(ctypes.get_errno(), f"{name}{paths}: {os.strerror(ctypes.get_errno())}")
    return result


def set_option(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(kind: str, place: str, options: str = "", *, with_devices: bool = False) -> None:
    call("mount", kind, place, kind, os.ST_NOSUID if with_devices else _NO_SETUID_OR_DEVICES, options)


def bind(source: str, place: str) -> None:
    """With all that is mounted below the source."""
    call("mount", source, place, None, _BIND | _RECURSIVE, None)


def private_tmpfs(place: str) -> int:
    """A descriptor, which is the only way to it. `place` is any folder."""
    mount("tmpfs", place, "mode=700")
    descriptor = os.open(place, os.O_RDONLY)
    call("umount2", place, _DETACH)
    return descriptor


def make_read_only(place: str) -> None:
    kept = os.statvfs(place).f_flag & os.ST_NOEXEC
    call("mount", None, place, None, _REMOUNT | _BIND | os.ST_RDONLY | _NO_SETUID_OR_DEVICES | kept, None)


def change_root(place: str) -> None:
    """Nothing outside it can be reached afterwards."""
    os.chdir(place)
    call("pivot_root", ".", ".")
    call("umount2", ".", _DETACH)
    os.chdir("/")


def empty_bounds() -> None:
    """No program can give this process a capability afterwards."""
    with contextlib.suppress(OSError):
        for capability in itertools.count():
            set_option(_DROP_FROM_BOUNDS, capability)


def drop_capabilities() -> None:
    """For good, as starting a program would."""
    call("capset", _CAPABILITIES_HEADER, bytes(24))


class Capabilities:
    """Those that this process has now. Within `with`, it does without them. No program inherits any."""

    def __init__(self) -> None:
        sets = ctypes.create_string_buffer(24)
        call("capget", _CAPABILITIES_HEADER, sets)
        _, low, _, _, high, _ = struct.unpack("6I", sets.raw)
        self._all = struct.pack("6I", low, low, 0, high, high, 0)
        self._none = struct.pack("6I", 0, low, 0, 0, high, 0)
        self._set(self._all)

    def give_up(self, kept: Collection[int]) -> None:
        """For good. The programs that it runs inherit those that are kept."""
        high, low = divmod(sum(1 << each for each in kept), 1 << 32)
        _, own_low, _, _, own_high, _ = struct.unpack("6I", self._all)
        self._set(struct.pack("6I", own_low, own_low, low, own_high, own_high, high))
        empty_bounds()
        self._set(struct.pack("6I", low, low, low, high, high, high))
        for each in kept:
            call("prctl", _AMBIENT, _RAISE, each, 0, 0)

    def __enter__(self) -> None:
        self._set(self._none)

    def __exit__(self, *_: object) -> None:
        self._set(self._all)

    def _set(self, sets: bytes) -> None:
        if _libc.capset(_CAPABILITIES_HEADER, sets):
            raise OSError(ctypes.get_errno(), "cannot change its capabilities")
