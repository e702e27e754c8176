"""Forks a process for each mount of each job, since loading the libraries anew would take longer than a short job."""

import contextlib
import os
import signal
import socket
import sys
import threading
import traceback
from typing import NoReturn

from idlegrid_worker.mounts.file_system import FileSystem, serve
from idlegrid_worker.mounts.remote import Remote
from idlegrid_worker.runner.messages import HURRY, MOUNT_IS_WELL

assert sys.platform == "linux"

_LONGEST_MESSAGE = 8192
_NICENESS = 10


def main() -> None:
    # Only the agent and the runner say when to stop.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(max(0, _NICENESS - os.nice(0)))
    with socket.socket(fileno=0) as agent:
        while (order := socket.recv_fds(agent, _LONGEST_MESSAGE, 2))[0]:
            name, descriptors = order[:2]
            with socket.socket(fileno=descriptors[0]) as calls, socket.socket(fileno=descriptors[1]) as listener:
                if os.fork() == 0:
                    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                    _live(name.decode(), calls, listener)


def _live(name: str, calls: socket.socket, listener: socket.socket) -> NoReturn:
    try:
        remote = Remote(calls, on_gone=_end)
        runner, _ = listener.accept()
        listener.close()
        account, devices, _, _ = socket.recv_fds(runner, _LONGEST_MESSAGE, 1)
        if devices:
            threading.Thread(target=_obey, args=(runner, remote), daemon=True).start()
            user, group = map(int, account.split())
            file_system = FileSystem(remote, name, user, group, on_ready=lambda: runner.send(MOUNT_IS_WELL))
            serve(file_system, devices[0])
            runner.send(file_system.last_fault().encode(errors="replace") or MOUNT_IS_WELL)
    except ConnectionError:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        _end()


def _obey(runner: socket.socket, remote: Remote) -> None:
    with contextlib.suppress(OSError):
        while word := runner.recv(_LONGEST_MESSAGE):
            remote.job_is_ending = word == HURRY
    _end()


def _end() -> NoReturn:
    """The kernel then fails whatever is still waiting for this file system."""
    os._exit(0)
