"""Has the warehouses pin what messages need, beside a partition's other work."""

import asyncio
from collections.abc import Callable, Iterable

import structlog

from idlegrid_coordinator.core.jobs import pins
from idlegrid_model.errors import GridError
from idlegrid_model.messages import Reports
from idlegrid_model.storage import Pin
from idlegrid_runtime.warehouses import Warehouses

log = structlog.get_logger()

# More than one, so that a long copy does not hold up every other result. Few, so that warehouses which fall behind get
# larger batches and not more of them: they would otherwise miss every deadline, and be sent everything again.
_ROUNDS_AT_ONCE = 2


class Pinning:
    def __init__(self, warehouses: Warehouses, tasks: asyncio.TaskGroup) -> None:
        self._warehouses = warehouses
        self._tasks = tasks
        self._waiting: list[tuple[Reports, list[pins.Claim], Callable[[], None]]] = []
        self._rounds = 0

    async def pin_request(self, claims: list[pins.Claim]) -> None:
        """Raises unless all its files are safe."""
        missing = await asyncio.gather(*map(self._warehouses.pin, pins.pins_for(claims)))
        pins.refuse_missing(claims, set().union(*missing))

    def pin_results(self, reports: Reports, claims: list[pins.Claim], then: Callable[[], None]) -> None:
        """By the time of `then`, the results that are left in the reports are safe."""
        self._waiting.append((reports, claims, then))
        if self._rounds < _ROUNDS_AT_ONCE:
            self._rounds += 1
            self._tasks.create_task(self._run_rounds())

    async def _run_rounds(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            missing, unsure = await self.try_all(claim for _, claims, _ in batch for claim in claims)
            for reports, _, then in batch:
                pins.put_off(reports, unsure)
                pins.lose(reports, missing)
                then()
        self._rounds -= 1

    async def try_all(self, claims: Iterable[pins.Claim]) -> tuple[set[str], set[str]]:
        """Returns the hashes that no warehouse has, and those that may not be safe yet."""
        missing: set[str] = set()
        unsure: set[str] = set()

        async def attempt(pin: Pin) -> None:
            try:
                missing.update(await self._warehouses.pin(pin))
            except GridError as error:
                log.warning("results must wait for the warehouses", cause=str(error))
                unsure.update(pin.hashes)

        await asyncio.gather(*map(attempt, pins.pins_for(claims)))
        return missing, unsure
