"""Closes what namespaces leave open. Both filters bind this process and all that it starts."""

import ctypes
import errno
import os
import struct
from typing import NamedTuple

from idlegrid_worker.runner.sandbox import kernel


class _Calls(NamedTuple):
    architecture: int
    seccomp: int
    socket: int
    prlimit: int
    clone: int
    unshare: int
    refused: tuple[int, ...]
    """add_key, request_key and keyctl reach the owner's keys, and syslog the kernel's log. bpf, perf_event_open,
    userfaultfd and io_uring_setup are the usual ways into the kernel, and the last would get round this filter."""


_GENERIC = _Calls(0, 277, 198, 261, 220, 97, (217, 218, 219, 116, 280, 241, 282, 425))
CALLS = {
    "x86_64": _Calls(0xC000003E, 317, 41, 302, 56, 272, (248, 249, 250, 103, 321, 298, 323, 425)),
    "aarch64": _GENERIC._replace(architecture=0xC00000B7),
    "riscv64": _GENERIC._replace(architecture=0xC00000F3),
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_OF, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x50000, 0x80000000
_X32 = 0x40000000
_SET_FILTER, _KEEP_SPECULATION = 1, 4
_AF_VSOCK = 40
_CLONE3 = 435

_LANDLOCK_CREATE, _LANDLOCK_RESTRICT, _SCOPE_ABSTRACT_SOCKETS = 444, 446, 1

_Instruction = tuple[int, int, int, int]


def filter_calls(*, runner: int | None = None, refuses_user_namespaces: bool = False) -> None:
    """The runner is this process, unless it is named."""
    if (calls := CALLS.get(os.uname().machine)) is None:
        raise OSError(f"it has no filter for {os.uname().machine} processors")
    program = [
        # Another architecture's calls have other numbers.
        *((_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, calls.architecture), (_RETURN, 0, 0, _KILL)),
        *((_LOAD, 0, 0, _NUMBER), *_refuse(_IF_AT_LEAST, _X32, errno.ENOSYS)),
        *(step for number in calls.refused for step in _refuse(_IF_EQUAL, number, errno.ENOSYS)),
        # A virtual machine's sockets to its host are in no network namespace.
        *_refuse_for(calls.socket, _IF_EQUAL, _AF_VSOCK, errno.EAFNOSUPPORT),
        # The runner's limits are open to any process of its user, capabilities or not.
        *_refuse_for(calls.prlimit, _IF_EQUAL, runner or os.getpid(), errno.EPERM),
        *(_refuse_user_namespaces(calls) if refuses_user_namespaces else ()),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    kernel.call("syscall", calls.seccomp, _SET_FILTER, _KEEP_SPECULATION, header)


def keep_from_abstract_sockets() -> None:
    """Such as X11's, which belong to the network and not to the files. Linux can do this from 6.12 on."""
    scopes = struct.pack("3Q", 0, 0, _SCOPE_ABSTRACT_SOCKETS)
    try:
        rules = kernel.call("syscall", _LANDLOCK_CREATE, scopes, len(scopes), 0)
    except OSError:
        return
    kernel.call("syscall", _LANDLOCK_RESTRICT, rules, 0)
    os.close(rules)


def _refuse_user_namespaces(calls: _Calls) -> list[_Instruction]:
    """A filter cannot see the flags of clone3, and programs do without it."""
    return [
        *_refuse(_IF_EQUAL, _CLONE3, errno.ENOSYS),
        *_refuse_for(calls.clone, _IF_ANY_OF, kernel.NEW_USERS, errno.EPERM),
        *_refuse_for(calls.unshare, _IF_ANY_OF, kernel.NEW_USERS, errno.EPERM),
    ]


def _refuse(test: int, value: int, error: int) -> list[_Instruction]:
    return [(test, 0, 1, value), (_RETURN, 0, 0, _FAIL | error)]


def _refuse_for(number: int, test: int, first_argument: int, error: int) -> list[_Instruction]:
    decision = [(_LOAD, 0, 0, _FIRST_ARGUMENT), *_refuse(test, first_argument, error), (_RETURN, 0, 0, _ALLOW)]
    return [(_IF_EQUAL, 0, len(decision), number), *decision]
