"""Work that is repeated in the background, or that outlives the request for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

import structlog

from idlegrid_model.errors import FormatError, GridError

log = structlog.get_logger()

PATIENCE = 1.5
"""How long a request waits for a copy or a check before it answers that there is one under way."""

_FAILURE_KEPT_FOR = 30.0
_FIRST_BACKOFF = 1.0
_LONGEST_BACKOFF = 300.0


async def repeat(work: Callable[[], Awaitable[object]], pause: float, wake: asyncio.Event | None = None) -> None:
    """What fails is tried again next time. Only a format that this release cannot use ends the process."""
    wake = wake or asyncio.Event()
    reported, backoff = "", _FIRST_BACKOFF
    while True:
        wake.clear()
        try:
            await work()
            reported, backoff = "", _FIRST_BACKOFF
        except FormatError:
            raise
        except GridError as error:
            if str(error) != reported:
                log.warning("background work is held up", work=work.__qualname__, cause=str(error))
            reported = str(error)
        except Exception:
            log.exception("background work failed", work=work.__qualname__)
            await asyncio.sleep(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await wake.wait()


class SharedTasks:
    """Work that outlives the request for it, and is not begun twice."""

    def __init__(self, at_once: int) -> None:
        self._turns = asyncio.Semaphore(at_once)
        self._running: dict[str, asyncio.Task[None]] = {}
        self._failures: dict[str, tuple[float, GridError]] = {}

    async def attend(self, work: Mapping[str, Callable[[], Awaitable[object]]]) -> tuple[set[str], list[GridError]]:
        """Waits a little. Returns what is still under way, and why any has failed since it was last asked for."""
        now = time.monotonic()
        self._failures = {key: each for key, each in self._failures.items() if now - each[0] < _FAILURE_KEPT_FOR}
        for key in work.keys() - self._running.keys() - self._failures.keys():
            self._running[key] = asyncio.create_task(self._run(key, work[key]))
        if tasks := [self._running[key] for key in self.under_way(work)]:
            await asyncio.wait(tasks, timeout=PATIENCE)
        return self.under_way(work), [self._failures.pop(key)[1] for key in work if key in self._failures]

    async def cancel(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def under_way(self, keys: Iterable[str]) -> set[str]:
        return {key for key in keys if key in self._running}

    async def _run(self, key: str, work: Callable[[], Awaitable[object]]) -> None:
        try:
            async with self._turns:
                await work()
        except GridError as error:
            self._failures[key] = time.monotonic(), error
        finally:
            del self._running[key]
