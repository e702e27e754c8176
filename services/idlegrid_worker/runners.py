"""The agent's side of its runners: started when first needed, then kept."""

import asyncio
import marshal
import os
import sys
from collections.abc import Callable, Mapping
from typing import cast

from idlegrid_worker.errors import machine_fault
from idlegrid_worker.folder import Folder
from idlegrid_worker.isolation import Isolation
from idlegrid_worker.isolation.base import Kind
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.messages import HEADER_BYTES, Limits, Reply, Request, Update, pack
from idlegrid_worker.runner.streams import spooled_size
from idlegrid_worker.tasks import in_thread, spawn
from idlegrid_worker.verdicts import failed_reply

_TRIAL_TIMEOUT = 30.0


class Runner(asyncio.Protocol):
    def __init__(self, on_idle: Callable[["Runner"], None]) -> None:
        self.closed = asyncio.Event()
        self._on_idle = on_idle
        self._on_reply: Callable[[Reply], None] | None = None
        self._on_update: Callable[[Update], None] | None = None
        self._transport: asyncio.WriteTransport | None = None
        self._unsent = b""
        self._received = bytearray()
        self._spool = ""

    def run(
        self, request: Request, on_reply: Callable[[Reply], None], on_update: Callable[[Update], None] | None = None
    ) -> None:
        self._on_reply, self._on_update, self._spool = on_reply, on_update, request["spool"]
        self._write(pack(request))

    def order(self, order: str) -> None:
        self._write(pack(order))

    def close(self) -> None:
        self.closed.set()
        if self._transport is not None:
            self._transport.close()

    def abandon(self, cause: str) -> None:
        """The process is gone. Its job, if it had one, is lost, but what the job wrote may be in the spool."""
        if self._on_reply is not None:
            reply = failed_reply(machine_fault(cause))
            reply["stdout"], reply["stderr"] = spooled_size(self._spool, "stdout"), spooled_size(self._spool, "stderr")
            self._answer(reply)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)
        self._write(self._unsent)
        self._unsent = b""
        if self.closed.is_set():
            transport.close()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= (end := HEADER_BYTES + int.from_bytes(self._received[:HEADER_BYTES])):
            reply: Reply = marshal.loads(self._received[HEADER_BYTES:end])
            del self._received[:end]
            if "update" not in reply:
                self._finish(reply)
            elif self._on_update is not None:
                self._on_update(reply["update"])

    def _finish(self, reply: Reply) -> None:
        if "spent" in reply:
            self.close()
        else:
            self._on_idle(self)
        self._answer(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def _write(self, data: bytes) -> None:
        if self._transport is None:
            self._unsent += data
        elif not self._transport.is_closing():
            self._transport.write(data)

    def _answer(self, reply: Reply) -> None:
        on_reply, self._on_reply = self._on_reply, None
        if on_reply is not None:
            on_reply(reply)


class Runners:
    def __init__(self, folder: Folder, environment: Mapping[str, str], isolation: Isolation) -> None:
        self._scratch = folder.scratch
        self._environment = environment
        self._processes = isolation.launcher(environment)
        self._idle: list[Runner] = []
        self._in_use: set[str] = set()
        self._lives: dict[Runner, asyncio.Task[None]] = {}

    def take(self) -> Runner:
        """A runner for one job. It comes back by itself with its reply."""
        while self._idle:
            if not (runner := self._idle.pop()).closed.is_set():
                return runner
        runner = Runner(self._idle.append)
        self._lives[runner] = spawn(self._live(runner))
        return runner

    async def work(self) -> bool:
        """Whether a runner can start a program in a fresh folder."""
        trial = Request(
            command=[sys.executable, "-I", "-S", "-c", ""],
            environment=dict(self._environment),
            stdin=None,
            required=[],
            timeout=_TRIAL_TIMEOUT,
            layout=None,
            copy_inputs=False,
            outputs=[],
            spool=f"{self._scratch}/trial",
            limits=Limits(memory=0, disk=0, processes=0),
        )
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.take().run(trial, answer.set_result)
        return (await asyncio.shield(answer)).get("status") == 0

    async def close(self, timeout: float) -> None:
        """A runner whose socket closes kills its job and removes its scratch folder."""
        for runner in self._lives:
            runner.close()
        if self._lives:
            await asyncio.wait(self._lives.values(), timeout=timeout)

    async def _live(self, runner: Runner) -> None:
        scratch = self._unused_scratch()
        self._in_use.add(scratch)
        try:
            process, channel = self._processes.start_runner(scratch, Kind())
        except OSError as error:
            cause = f"its runner cannot be started: {error}"
        else:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: runner, channel)
            await runner.closed.wait()
            await in_thread(self._processes.bury, process)
            await in_thread(remove_quietly, scratch)
            cause = f"the runner that watched the job died (status {process.returncode})"
        self._in_use.remove(scratch)
        del self._lives[runner]
        runner.abandon(cause)

    def _unused_scratch(self) -> str:
        """Short, since programs make sockets in TMPDIR, and the path of a socket has only about 100 bytes."""
        while (path := f"{self._scratch}/{os.urandom(2).hex()}") in self._in_use or os.path.lexists(path):
            pass
        return path
