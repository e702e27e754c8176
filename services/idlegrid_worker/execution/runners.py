"""The agent's side of its runners: started when first needed, then kept for jobs of their kind."""

import asyncio
import marshal
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

from idlegrid_worker.errors import machine_fault
from idlegrid_worker.folder import Folder
from idlegrid_worker.isolation import Isolation
from idlegrid_worker.isolation.base import Kind, trial_request
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.results.verdicts import failed_reply
from idlegrid_worker.runner.files.streams import spooled_size
from idlegrid_worker.runner.messages import HEADER_BYTES, SUSPEND, Cue, RankNews, Reply, Request, Update, pack
from idlegrid_worker.tasks import in_thread, spawn

_ANY_KIND = Kind()

# Idle runners of other kinds stay for a moment, since two users' short jobs may be taking turns.
_KEPT_SPARE = 2.0
_MOST_SPARE = 8


class Runner(asyncio.Protocol):
    def __init__(self, kind: Kind, on_idle: Callable[["Runner"], None]) -> None:
        self.kind = kind
        self.started_at = self.taken_at = time.monotonic()
        self.closed = asyncio.Event()
        self.halt_job: Callable[[], None] | None = None
        self.on_news: Callable[[RankNews], None] | None = None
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

    def order(self, order: str | Cue) -> None:
        if order == SUSPEND and self.halt_job and not self.closed.is_set():
            self.halt_job()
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
            if "update" in reply:
                if self._on_update is not None:
                    self._on_update(reply["update"])
            elif "news" in reply:
                if self.on_news is not None:
                    self.on_news(reply["news"])
            else:
                self._finish(reply)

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
        on_reply, self._on_reply, self.on_news = self._on_reply, None, None
        if on_reply is not None:
            on_reply(reply)


class Runners:
    def __init__(self, folder: Folder, environment: Mapping[str, str], isolation: Isolation) -> None:
        self.isolation = isolation
        self._scratch = folder.scratch
        self._environment = environment
        self._processes = isolation.launcher(environment)
        self._idle: list[Runner] = []
        self._in_use: set[str] = set()
        self._lives: dict[Runner, asyncio.Task[None]] = {}
        self._latest_kind = _ANY_KIND
        self._tidying: asyncio.TimerHandle | None = None

    def take(self, kind: Kind) -> Runner:
        """A runner for one job. It comes back by itself with its reply."""
        self._latest_kind = kind = kind if self.isolation.separates_kinds else _ANY_KIND
        now = time.monotonic()
        for runner in [each for each in reversed(self._idle) if each.kind == kind]:
            self._idle.remove(runner)
            if not runner.closed.is_set() and now - runner.started_at < self.isolation.runner_lifetime:
                runner.taken_at = now
                return runner
            runner.close()
        if len(self._idle) >= _MOST_SPARE:
            self._idle.pop(0).close()
        runner = Runner(kind, self._idle.append)
        self._lives[runner] = spawn(self._live(runner))
        self._tidy_later()
        return runner

    def dismiss_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def work(self) -> bool:
        """Whether a runner can start a program in a fresh folder. Those that are idle may have lost theirs."""
        self.dismiss_idle()
        environment = self.isolation.environment(self._environment)
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        trial = trial_request(self.isolation.trial, environment, f"{self._scratch}/trial")
        self.take(_ANY_KIND).run(trial, answer.set_result)
        return (await asyncio.shield(answer)).get("status") == 0

    async def close(self, timeout: float) -> None:
        """A runner whose socket closes kills its job and removes its scratch folder."""
        for runner in self._lives:
            runner.close()
        if self._lives:
            await asyncio.wait(self._lives.values(), timeout=timeout)

    def _tidy_later(self) -> None:
        if self._tidying is None and any(runner.kind != self._latest_kind for runner in self._lives):
            self._tidying = asyncio.get_running_loop().call_later(_KEPT_SPARE, self._tidy)

    def _tidy(self) -> None:
        self._tidying, long_ago = None, time.monotonic() - _KEPT_SPARE
        for runner in [each for each in self._idle if each.kind != self._latest_kind and each.taken_at <= long_ago]:
            self._idle.remove(runner)
            runner.close()
        self._tidy_later()

    async def _live(self, runner: Runner) -> None:
        scratch = self._unused_scratch()
        self._in_use.add(scratch)
        try:
            process, channel = self._processes.start_runner(scratch, runner.kind)
        except OSError as error:
            cause = f"its runner cannot be started: {error}"
        else:
            runner.halt_job = partial(self._processes.halt_job, process)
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
