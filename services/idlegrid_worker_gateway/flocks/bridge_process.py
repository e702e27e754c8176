"""One flock's bridge, as a child process that is started again whenever it ends."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from idlegrid_model.bridges import WITHDRAW, BridgeStatus, FlockOrders

log = structlog.get_logger()

COMMAND = (sys.executable, "-P", "-m", "idlegrid_worker.bridge")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_STEADY_AFTER = 60.0
_LEAVES_WITHIN = 3.0
_WITHDRAWS_WITHIN = 40.0


class BridgeProcess:
    """It outlives the gateway's connections to the broker. Its input closes if the gateway dies, which ends it."""

    def __init__(self, orders: FlockOrders, on_change: Callable[[], None], command: tuple[str, ...] = COMMAND) -> None:
        self.orders = orders
        self.status = BridgeStatus()
        self.is_withdrawing = False
        self._on_change, self._command = on_change, command
        self._ending = asyncio.Event()
        self._task = asyncio.create_task(self._keep())
        self._task.add_done_callback(lambda _: on_change())

    @property
    def has_ended(self) -> bool:
        return self._task.done()

    def withdraw(self) -> None:
        """It brings its jobs home, and then ends."""
        self.is_withdrawing = True
        self._ending.set()

    async def leave(self) -> None:
        """Its jobs go on at the host, for the next bridge."""
        self._ending.set()
        await asyncio.wait([self._task])

    async def _keep(self) -> None:
        pause = _FIRST_PAUSE
        while not self._ending.is_set():
            began = time.monotonic()
            try:
                cause = f"its bridge ended with status {await self._run()}"
            except OSError as error:
                cause = f"its bridge cannot be started: {error.strerror}"
            if self._ending.is_set():
                return
            log.warning("a bridge is to be started again", flock=self.orders.name, cause=cause)
            self._note(BridgeStatus(state="unreachable", message=f"{cause}; the worker gateway's log says more"))
            pause = _FIRST_PAUSE if time.monotonic() - began > _STEADY_AFTER else min(2 * pause, _LONGEST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ending.wait(), pause)

    async def _run(self) -> int:
        # It has no use for the gateway's secrets.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("IDLEGRID_")}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*self._command, stdin=pipe, stdout=pipe, env=environment)
        assert process.stdin is not None and process.stdout is not None
        log.info("bridge started", flock=self.orders.name, pid=process.pid)
        ender = asyncio.create_task(self._end_when_told(process, process.stdin))
        try:
            _write(process.stdin, msgspec.json.encode(self.orders) + b"\n")
            await self._listen(process.stdout)
            return await process.wait()
        finally:
            ender.cancel()
            process.stdin.close()

    async def _listen(self, output: asyncio.StreamReader) -> None:
        while not output.at_eof():
            # A line that is too long is a ValueError too.
            with suppress(ValueError, msgspec.DecodeError):
                self._note(msgspec.json.decode(await output.readline(), type=BridgeStatus))

    async def _end_when_told(self, process: asyncio.subprocess.Process, its_input: asyncio.StreamWriter) -> None:
        await self._ending.wait()
        if self.is_withdrawing:
            _write(its_input, WITHDRAW)
            await asyncio.sleep(_WITHDRAWS_WITHIN)
        its_input.close()
        await asyncio.sleep(_LEAVES_WITHIN)
        with suppress(ProcessLookupError):
            process.kill()

    def _note(self, status: BridgeStatus) -> None:
        before, self.status = self.status, status
        if _gist(before) != _gist(status):
            self._on_change()


def _gist(status: BridgeStatus) -> object:
    return status.state, status.message, status.running, bool(status.queued)


def _write(pipe: asyncio.StreamWriter, data: bytes) -> None:
    """The process may have ended already, which uvloop reports as a RuntimeError."""
    with suppress(OSError, RuntimeError):
        pipe.write(data)
