"""Gets MPICH 4.0 on UCX through MPI_Finalize, where over TCP it often hangs, under its own mpiexec too.

Each rank asks its peers to confirm that they have had all it sent, and then waits at a PMI barrier, reading nothing
more. A slower peer's request then lies unanswered for ever (pmodels/mpich#6596). So the runner answers in the waiting
rank's place, as UCX would: only when the request is all that is unread, and so only when the answer is true.
No setting of UCX or MPICH is known to do instead. It touches only the job's own processes, and gives them nothing.
"""

import contextlib
import os
import signal
import socket
import struct
import sys
from collections.abc import Collection, Iterator

from idlegrid_worker.runner.sandbox import kernel

assert sys.platform == "linux"

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_LONGEST_CALL = 0.01

# A type and a length come first. The request is to put no bytes at address 0, and ends with its serial number.
_REQUEST = struct.pack("=BIQQ", 33, 20, 0, 0)
_ANSWER = struct.pack("=BI", 34, 4)
_REQUEST_BYTES = len(_REQUEST) + 4


def answer_for_waiting(processes: Collection[int], waiting: Collection[object]) -> None:
    """`waiting` has the addresses from which ranks have come to the barrier. Before Linux 5.6 it does nothing."""
    with _never_blocking():
        for pid in processes:
            with contextlib.suppress(OSError):
                if any(each.getsockname() in waiting for each in _connections(pid)):
                    for connection in _connections(pid):
                        answer_flush(connection)


def answer_flush(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        unread = connection.recv(_REQUEST_BYTES + 1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        if len(unread) == _REQUEST_BYTES and unread.startswith(_REQUEST):
            connection.recv(_REQUEST_BYTES, socket.MSG_DONTWAIT)
            connection.send(_ANSWER + unread.removeprefix(_REQUEST), socket.MSG_DONTWAIT)


@contextlib.contextmanager
def _never_blocking() -> Iterator[None]:
    """Closing a socket's last copy waits as long as its SO_LINGER says, and nobody would watch the job meanwhile."""
    handler = signal.signal(signal.SIGALRM, lambda *_: None)
    timer = signal.setitimer(signal.ITIMER_REAL, _LONGEST_CALL, _LONGEST_CALL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _connections(pid: int) -> Iterator[socket.socket]:
    """Copies of the process's own, each open until the next is asked for."""
    process = kernel.call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        for name in os.listdir(f"/proc/{pid}/fd"):
            if connection := _copy(process, int(name)):
                with connection:
                    if connection.family in (socket.AF_INET, socket.AF_INET6):
                        yield connection
    finally:
        os.close(process)


def _copy(process: int, descriptor: int) -> socket.socket | None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_a_socket:
        unless_a_socket.callback(os.close, copy := kernel.call("syscall", _PIDFD_GETFD, process, descriptor, 0))
        connection = socket.socket(fileno=copy)
        unless_a_socket.pop_all()
        return connection
    return None
