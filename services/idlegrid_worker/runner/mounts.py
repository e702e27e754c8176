"""Mounts the submitter's folders for one job, in a mount namespace that only the job and its runner are in.

So the worker's clean-up never meets a mount, and whatever dies, the kernel takes the mounts away with the namespace.
"""

import contextlib
import errno
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator

from idlegrid_model.mounts import WHOLE_FOLDER
from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner import fuse
from idlegrid_worker.runner.files.scratch import Scratch, make_folders
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import HURRY, MOUNT_IS_WELL, TAKE_TIME, MountPoint, Reply
from idlegrid_worker.runner.posix import descendants
from idlegrid_worker.runner.posix.tree import BrakedTree
from idlegrid_worker.runner.sandbox import kernel

assert sys.platform == "linux"

_ANSWER_SECONDS = 30.0
_LONGEST_MESSAGE = 8192
_STOP_PATIENCE = 2.0


class MountedTree(BrakedTree):
    """A process that waits for a mounted folder can be neither stopped nor killed until its call is answered."""

    def __init__(self, wakeup: int, stdout: Capture, stderr: Capture) -> None:
        super().__init__(wakeup, stdout, stderr)
        self._file_systems: list[socket.socket] = []

    @contextlib.contextmanager
    def mounted(self, points: list[MountPoint], scratch: Scratch, reply: Reply) -> Iterator[None]:
        for point in points:
            _make_place(point["path"], scratch)
        if scratch.enters_user_namespace():
            reply["spent"] = True
            fuse.enter_user_namespace()
        with contextlib.ExitStack() as sockets:
            with scratch.measured_from_here(), _own_namespace(scratch.folder):
                for point in points:
                    self._file_systems.append(sockets.enter_context(_mount(point, scratch)))
                self._far_folders = tuple(_place(point["path"], scratch) + "/" for point in points)
                with _blaming_the_mount():
                    os.chdir(scratch.folder)
                yield
            for file_system in self._file_systems:
                _hear_last_word(file_system, reply)

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        self._tell(TAKE_TIME)
        with _blaming_the_mount():
            super().start(command, environment, stdin)

    def suspend(self) -> None:
        """One that is held in the kernel stops as it comes out, but its other threads would run until then."""
        deadline = time.monotonic() + _STOP_PATIENCE
        while self.alive and time.monotonic() < deadline:
            processes = descendants.signal_all(self._pid, signal.SIGSTOP)
            for process in processes:
                if process.threads > 1:
                    _stop_threads(process.pid)
            if all(process.state in b"TtZXD" for process in processes):
                break
            time.sleep(0.001)

    def terminate(self) -> None:
        self._tell(HURRY)
        super().terminate()

    def finish(self) -> None:
        self._tell(HURRY)
        super().finish()

    def _tell(self, word: bytes) -> None:
        for file_system in self._file_systems:
            with contextlib.suppress(OSError):
                file_system.send(word)


@contextlib.contextmanager
def _blaming_the_mount() -> Iterator[None]:
    """The client may refuse the job's program or its standard input, and this machine is not at fault for that."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE):
            raise
        raise JobError(Reason.MOUNT, f"it could not be started from its mounted folder: {error}") from None


def _place(path: str, scratch: Scratch) -> str:
    return scratch.folder if path == WHOLE_FOLDER else f"{scratch.folder}/{path}"


def _make_place(path: str, scratch: Scratch) -> None:
    if os.path.realpath(place := _place(path, scratch)) != place:
        raise JobError(Reason.INPUT_INVALID, f"a link among its inputs is in the way of the mount {path!r}")
    make_folders([path])
    if hidden := os.listdir(place):
        raise JobError(Reason.INPUT_INVALID, f"the mount {path!r} would hide its input {min(hidden)!r}")


@contextlib.contextmanager
def _own_namespace(folder: str) -> Iterator[None]:
    before = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    try:
        fuse.enter_mount_namespace()
        try:
            yield
        finally:
            _go_back(before)
            os.chdir(folder)
    finally:
        os.close(before)


def _go_back(namespace: int) -> None:
    try:
        kernel.call("setns", namespace, kernel.NEW_MOUNTS)
    except OSError:
        # Tidying up from here would empty the submitter's folder.
        os._exit(1)


def _mount(point: MountPoint, scratch: Scratch) -> socket.socket:
    """Returns the socket to its file system, which a process of the agent's runs."""
    with contextlib.ExitStack() as on_failure:
        file_system = on_failure.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        file_system.settimeout(_ANSWER_SECONDS)
        with fuse.short_path(scratch.reach(point["socket"])) as path:
            file_system.connect(path)
        device = fuse.mount(scratch.fuse_device, _place(point["path"], scratch), writable=point["writable"])
        try:
            socket.send_fds(file_system, [b"%d %d" % (os.getuid(), os.getgid())], [device])
        finally:
            os.close(device)
        if file_system.recv(_LONGEST_MESSAGE) != MOUNT_IS_WELL:
            raise machine_fault("the file system for its mount did not start")
        on_failure.pop_all()
    return file_system


def _hear_last_word(file_system: socket.socket, reply: Reply) -> None:
    """Programs seldom look at what `close` returns, so a write that failed late would go unnoticed."""
    try:
        word = file_system.recv(_LONGEST_MESSAGE)
    except ConnectionResetError:
        # It ended with orders unread. What it said before that is still there.
        word = file_system.recv(_LONGEST_MESSAGE)
    if word != MOUNT_IS_WELL and "interrupted" in reply:
        reply.setdefault("notes", []).extend([word.decode(errors="replace")] if word else [])
    elif not word:
        raise machine_fault("the file system for its mount died")
    elif word != MOUNT_IS_WELL:
        reply["output_fault"] = (Reason.MOUNT.value, word.decode(errors="replace"))


def _stop_threads(pid: int) -> None:
    with contextlib.suppress(OSError, AttributeError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                kernel.call("tgkill", pid, int(thread), signal.SIGSTOP)
