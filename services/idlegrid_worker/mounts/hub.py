"""The agent's side of mounts: a file system for each mount of each job, and a line to the client of each folder."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import cast

import aiohttp

from idlegrid_model.mount_calls import CALL_ID_BYTES, CALLER
from idlegrid_worker.connection.urls import SignedUrls
from idlegrid_worker.errors import machine_fault
from idlegrid_worker.jobs import Job
from idlegrid_worker.mounts import LENGTH_BYTES, LIBRARY
from idlegrid_worker.mounts.line import Line
from idlegrid_worker.runner.messages import MountPoint
from idlegrid_worker.tasks import in_background, spawn

_CALL = LENGTH_BYTES + CALL_ID_BYTES

_LINGER = 10.0
"""For the next job of a sweep."""


class _FileSystem(asyncio.Protocol):
    """Its process ends when this socket closes."""

    def __init__(self, line: Line, caller: bytes, meeting: str, on_change: Callable[[], None]) -> None:
        self.line = line
        self._caller = caller
        self._meeting = meeting
        self._on_change = on_change
        self._unanswered: set[bytes] = set()
        self._received = bytearray()
        self._transport: asyncio.WriteTransport | None = None
        self._hurried = self._closed = False

    @property
    def is_waiting(self) -> bool:
        return self.line.is_away and bool(self._unanswered)

    def hurry(self) -> None:
        self._hurried = True
        self._write(b"")

    def close(self) -> None:
        self._closed = True
        while self._unanswered:
            self.line.withdraw(self._unanswered.pop())
        if self._transport is not None:
            self._transport.abort()
        with contextlib.suppress(OSError):
            os.unlink(self._meeting)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)
        if self._closed:
            self._transport.abort()
        elif self._hurried:
            self.hurry()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()
        self._on_change()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= (end := LENGTH_BYTES + int.from_bytes(self._received[:LENGTH_BYTES])):
            id, call = bytes(self._received[LENGTH_BYTES:_CALL]), self._received[_CALL:end]
            del self._received[:end]
            self._unanswered.add(id)
            self.line.ask(id, self._caller + call, self._on_answer)
        if self.line.is_away:
            self._on_change()

    def _on_answer(self, frame: bytes) -> None:
        self._unanswered.discard(frame[:CALL_ID_BYTES])
        self._write(frame)

    def _write(self, frame: bytes) -> None:
        if self._transport is not None and not self._transport.is_closing():
            self._transport.write(len(frame).to_bytes(LENGTH_BYTES) + frame)


class _ForkServer:
    """In the agent's session, where no job can be, and out of the group that a terminal signals."""

    process: subprocess.Popen[bytes]
    _socket: socket.socket

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("only Linux can mount")
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        code = "import sys; sys.path[:] = sys.argv[1:]; from idlegrid_worker.mounts.fork_server import main; main()"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", code, *map(os.path.abspath, sys.path)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={"FUSE_LIBRARY_PATH": LIBRARY, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
                cwd="/",
                process_group=0,
            )

    def start_file_system(self, meeting: str, name: str) -> socket.socket:
        """It waits for the job's runner at the path `meeting`. Returns the agent's socket to it."""
        if sys.platform != "linux":
            raise OSError("only Linux can mount")
        from idlegrid_worker.runner.fuse import short_path

        ours, theirs = socket.socketpair()
        with theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, contextlib.ExitStack() as undo:
            undo.enter_context(ours)
            with short_path(meeting) as path:
                listener.bind(path)
            listener.listen(1)
            socket.send_fds(self._socket, [name.encode()], [theirs.fileno(), listener.fileno()])
            undo.pop_all()
        return ours

    def close(self) -> None:
        self._socket.close()
        in_background(self.process.wait)


class Mounts:
    def __init__(self, http: aiohttp.ClientSession, urls: SignedUrls, on_waiting: Callable[[Job], None]) -> None:
        """`on_waiting` is called when a job's `awaits_mount` has changed."""
        self._http = http
        self._urls = urls
        self._on_waiting = on_waiting
        self._jobs: dict[Job, list[_FileSystem]] = {}
        self._lines: dict[tuple[str, str], Line] = {}
        self._fork_server: _ForkServer | None = None
        self._tidying: asyncio.TimerHandle | None = None

    def open(self, job: Job, spool: str) -> list[MountPoint]:
        """For the request to its runner. Raises JobError."""
        self._jobs[job], points = [], []
        caller = CALLER.pack(job.key.application, job.key.job, job.key.attempt)
        for number, mount in enumerate(job.assignment.template.mount):
            meeting = f"{spool}.mount-{number}"
            file_system = _FileSystem(self._line(job.assignment.owner, mount.id), caller, meeting, self._review)
            self._jobs[job].append(file_system)
            try:
                spawn(_connect(file_system, self._living_fork_server().start_file_system(meeting, mount.path)))
            except OSError as error:
                self.close(job)
                raise machine_fault(f"no file system can be started for a mount: {error}") from None
            points.append(MountPoint(path=mount.path, writable=mount.writable, socket=meeting))
        return points

    def hurry(self, job: Job) -> None:
        """It is to end, so its calls fail rather than wait for a client. Its runner may itself be held by one."""
        for file_system in self._jobs.get(job, ()):
            file_system.hurry()

    def close(self, job: Job) -> None:
        for file_system in self._jobs.pop(job, ()):
            file_system.close()
        job.awaits_mount_since = None
        if self._tidying is None:
            self._tidying = asyncio.get_running_loop().call_later(_LINGER, self._tidy)

    def _line(self, owner: str, id: str) -> Line:
        if (owner, id) not in self._lines:
            self._lines[owner, id] = Line(self._http, partial(self._urls.sign, owner, "mounts", id), self._review)
        return self._lines[owner, id]

    def _living_fork_server(self) -> _ForkServer:
        if self._fork_server is not None and self._fork_server.process.poll() is not None:
            self._dismiss_fork_server()
        self._fork_server = self._fork_server or _ForkServer()
        return self._fork_server

    def _dismiss_fork_server(self) -> None:
        if self._fork_server is not None:
            self._fork_server.close()
        self._fork_server = None

    def _review(self) -> None:
        for job, file_systems in list(self._jobs.items()):
            if (waits := any(each.is_waiting for each in file_systems)) != job.awaits_mount and not job.stopping:
                job.awaits_mount_since = time.monotonic() if waits else None
                self._on_waiting(job)

    def _tidy(self) -> None:
        self._tidying = None
        used = {each.line for file_systems in self._jobs.values() for each in file_systems}
        for key in [key for key, line in self._lines.items() if line not in used]:
            self._lines.pop(key).close()
        if not self._jobs:
            self._dismiss_fork_server()


async def _connect(file_system: _FileSystem, ours: socket.socket) -> None:
    await asyncio.get_running_loop().connect_accepted_socket(lambda: file_system, ours)
