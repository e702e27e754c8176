"""A promoted worker's side of its keeper: it starts one, passes on what the root says, and retries a failure."""

import asyncio
import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
import structlog

from idlegrid_model.promotions import ALLOWS_PROMOTION, Charter, NewRecruit, PromotionState, Reign, Seat
from idlegrid_worker.promotion.messages import LONGEST_LINE, Account, Founding, Instructions, Uplink
from idlegrid_worker.promotion.roster import KnownRoster
from idlegrid_worker.settings import Settings

log = structlog.get_logger()

_FIRST_RETRY, _LONGEST_RETRY = 60.0, 3600.0
_ENDING_PATIENCE = 30.0
_KILLED_AFTER = 2 * _ENDING_PATIENCE
_STARTING = "it is starting its grid; the first time, it fetches RabbitMQ and MongoDB"

Start = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class KeeperControl:
    def __init__(self, settings: Settings, start: Start, on_change: Callable[[], None]) -> None:
        self._settings, self._start, self._on_change = settings, start, on_change
        self.account = Account()
        self._charter: Charter | None = None
        self._is_promoted = False
        self._roster = KnownRoster()
        self._task: asyncio.Task[None] | None = None
        self._keeper: asyncio.subprocess.Process | None = None
        self._is_ending = False
        self._told: Instructions | None = None
        self._objection: str | None = None
        self._failure: str | None = None
        self._retry_at, self._retry_pause = -math.inf, _FIRST_RETRY

    @property
    def seat(self) -> Seat | None:
        return None if self._is_ending else self.account.seat

    @property
    def disk(self) -> int | None:
        """For its grid. Its own jobs get as much again."""
        rules = self._charter and self._charter.rules
        limits = [limit for limit in (self._settings.disk, rules.disk if rules else None) if limit is not None]
        return min(limits) // 2 if limits else None

    def on_charter(self, charter: Charter | None) -> None:
        self._is_promoted = charter is not None
        if charter is not None:
            if self._charter is None or charter.since != self._charter.since:
                self._failure, self._retry_at, self._retry_pause = None, -math.inf, _FIRST_RETRY
            self._charter = charter
            self._roster.hear(charter.roster, time.monotonic())

    def review(self, objection: str | None) -> None:
        """`objection` is why its owner wants the whole machine now."""
        self._objection = objection
        if not self._is_promoted or objection or not self._is_allowed:
            self._dismiss()
        elif self._task is None and time.monotonic() >= self._retry_at:
            self._failure, self._task = None, self._start(self._keep())

    def instruct(self, own_key: tuple[bytes, str] | None, uplink: Uplink | None, standing: frozenset[str]) -> None:
        if self._keeper is None or self._is_ending or self._charter is None:
            return
        own = {self._settings.ad.name: NewRecruit(*own_key, self._charter.group)} if own_key else {}
        roster, rules = self._roster.recruits | own, self._charter.rules
        instructions = Instructions(roster=roster, rules=rules, disk=self.disk, uplink=uplink, standing=standing)
        if instructions != self._told:
            self._told = instructions
            self._say(instructions)

    def reign(self) -> Reign | None:
        if self._charter is None or not (self._is_promoted or self._task):
            return None
        state, message = self._state()
        return Reign(
            by=self._charter.by,
            since=self._charter.since,
            state=state,
            message=message and message[:1000],
            seat=self.seat,
            admitted=self.account.admitted,
            jobs=self.account.jobs,
        )

    async def end(self) -> None:
        self._is_promoted = False
        self._dismiss()
        if self._task is not None:
            await asyncio.wait([self._task], timeout=_ENDING_PATIENCE)

    @property
    def _is_allowed(self) -> bool:
        return self._settings.ad.attributes.get(ALLOWS_PROMOTION) is True

    def _state(self) -> tuple[PromotionState, str | None]:
        if not self._is_promoted:
            return "ending", None
        if not self._is_allowed:
            return "failed", "its owner no longer allows it to be promoted"
        if self._objection:
            return "paused", self._objection
        if failure := self._failure or self.account.failure:
            return "failed", failure
        return ("leading", self.account.trouble) if self.seat else ("starting", _STARTING)

    def _dismiss(self) -> None:
        self._is_ending = self._task is not None
        if (keeper := self._keeper) is not None and keeper.stdin is not None and not keeper.stdin.is_closing():
            keeper.stdin.close()
            asyncio.get_running_loop().call_later(_KILLED_AFTER, _kill_if_stuck, keeper)

    def _say(self, line: Founding | Instructions) -> None:
        assert self._keeper is not None and self._keeper.stdin is not None
        # A keeper that has gone is noticed where its words are read.
        with contextlib.suppress(OSError, RuntimeError):
            self._keeper.stdin.write(msgspec.json.encode(line) + b"\n")

    async def _keep(self) -> None:
        log.info("promoted; starting a grid", folder=self._settings.folder.own_grid)
        try:
            failure = await self._follow_keeper()
        except OSError as error:
            failure = f"its keeper cannot be started: {error}"
        self._keeper, self._told, self.account = None, None, Account()
        if not self._is_ending:
            self._note_failure(failure)
        self._on_change()
        await tidy(self._settings.folder.own_grid)
        log.info("its grid has ended")
        self._task, self._is_ending = None, False
        self._on_change()

    async def _follow_keeper(self) -> str:
        """Returns why it ended, which is a failure unless it was dismissed."""
        keeper = self._keeper = await _start_keeper(self._settings.folder.own_grid, asyncio.subprocess.PIPE)
        self._say(_founding(self._settings, self._charter.group if self._charter else None))
        self._on_change()
        assert keeper.stdout is not None
        while (line := await keeper.stdout.readline()).endswith(b"\n"):
            self.account = msgspec.json.decode(line, type=Account)
            self._on_change()
        status = await keeper.wait()
        return self.account.failure or f"its keeper ended with status {status}; see the worker's log"

    def _note_failure(self, failure: str) -> None:
        log.error("working as an ordinary worker, since its grid has failed", cause=failure)
        self._failure, self._retry_at = failure, time.monotonic() + self._retry_pause
        self._retry_pause = min(2 * self._retry_pause, _LONGEST_RETRY)


def _kill_if_stuck(keeper: asyncio.subprocess.Process) -> None:
    if keeper.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            keeper.kill()


async def tidy(folder: str) -> None:
    """A keeper that is told nothing clears away what an earlier one has left."""
    if os.path.isdir(folder):
        with contextlib.suppress(OSError):
            await (await _start_keeper(folder, asyncio.subprocess.DEVNULL)).wait()


async def _start_keeper(folder: str, streams: int) -> asyncio.subprocess.Process:
    # In a session of its own, so that whatever ends the worker leaves it to clear up.
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "idlegrid_worker.promotion.keeper", folder),
        stdin=streams,
        stdout=streams,
        start_new_session=True,
        limit=LONGEST_LINE,
    )


def _founding(settings: Settings, group: str | None) -> Founding:
    ad, peers = settings.ad, settings.peers
    return Founding(
        name=ad.name,
        group=group,
        only_user=ad.only_user,
        root_url=settings.url,
        address=peers.address,
        ports=list(reversed(peers.ports or ()))[:100],
    )
