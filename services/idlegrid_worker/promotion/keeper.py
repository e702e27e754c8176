"""`python -m idlegrid_worker.promotion.keeper FOLDER` runs a master's grid and its bridge, until its input closes.

That happens however the worker ends. The grid holds nothing that its parent lacks, so it is then killed and removed.
"""

import asyncio
import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec
import structlog
from filelock import FileLock, Timeout

from idlegrid_model.bridges import BridgeStatus
from idlegrid_model.errors import GridError, UnauthorizedError, UnavailableError
from idlegrid_model.promotions import Seat
from idlegrid_model.tokens import parse_token
from idlegrid_runtime.logs import configure_logging, keep_secret, without_secrets
from idlegrid_runtime.trust import Trust
from idlegrid_worker.bridge.settings import Settings
from idlegrid_worker.bridge.shell import Bridge
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.signing import sign_here
from idlegrid_worker.lifetime import run_and_exit
from idlegrid_worker.promotion.messages import Account, Founding, Instructions, Uplink
from idlegrid_worker.promotion.own_grid import OwnGrid
from idlegrid_worker.tasks import spawn

log = structlog.get_logger()

_LOOK_EVERY = 0.2
_RETRY_AFTER = 2.0
_IDLE_LOOKS = 5
_MEASURE_EVERY = 2.0
_WITHDRAWAL_PATIENCE = 25.0
_BROKEN_AFTER = 180.0
_MOST_OF_A_LOG = 600


class Keeper:
    def __init__(self, grid: OwnGrid, founding: Founding, instructions: Instructions) -> None:
        self._grid, self._founding, self._instructions = grid, founding, instructions
        self._account = Account()
        self._is_ending = False
        self._unreached_since = math.inf
        self._troubles: dict[str, str | None] = {}

    def run(self, lines: Iterator[bytes]) -> None:
        signal.signal(signal.SIGTERM, self._abandon_the_start)
        threading.Thread(target=self._listen, args=(lines,), daemon=True).start()
        try:
            seat = self._grid.start(self._founding, self._instructions.disk)
        except (GridError, OSError) as error:
            self._fail(f"its grid did not start: {error}")
            return
        signal.signal(signal.SIGTERM, self._end)
        keep_secret(self._grid.access.token)
        run_and_exit(self._lead(seat))

    def _listen(self, lines: Iterator[bytes]) -> None:
        for line in lines:
            self._instructions = msgspec.json.decode(line, type=Instructions)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _abandon_the_start(self, *_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._grid.clear()
        raise SystemExit

    def _end(self, *_: object) -> None:
        self._is_ending = True

    async def _lead(self, seat: Seat) -> None:
        self._tell(seat=seat)
        bridging, enrolling = spawn(self._keep_bridging()), spawn(self._keep_enrolling())
        await self._keep_watch()
        enrolling.cancel()
        self._tell(seat=None)
        await asyncio.wait([bridging], timeout=_WITHDRAWAL_PATIENCE)
        self._grid.clear()

    async def _keep_enrolling(self) -> None:
        grid = self._grid
        while True:
            wanted, trouble = self._instructions, None
            try:
                # The group's rules first, so that no recruit is ever free of them.
                await asyncio.to_thread(grid.set_rules, self._founding.group, wanted.rules)
                await asyncio.to_thread(grid.enrol, wanted.roster)
            except UnavailableError as error:
                trouble = str(error)
            self._tell(admitted=frozenset(each.digest for each in grid.enrolled.values()))
            self._note("enrolling", trouble)
            await asyncio.sleep(_RETRY_AFTER if trouble else 0)
            while self._instructions is wanted and not trouble:
                await asyncio.sleep(_LOOK_EVERY)

    async def _keep_watch(self) -> None:
        due = 0.0
        while not self._is_ending:
            if (began := time.monotonic()) >= due:
                if shortage := await asyncio.to_thread(self._grid.shortage, self._instructions.disk):
                    self._fail(shortage)
                elif not self._grid.is_supervised():
                    self._fail("the supervisor of its grid has ended")
                elif began > self._unreached_since + _BROKEN_AFTER:
                    # Its recruits would wait for ever at a gateway that answers.
                    self._fail(f"its grid has stopped working: {self._troubles['bridge']}")
                due = began + max(_MEASURE_EVERY, 50 * (time.monotonic() - began))
            await asyncio.sleep(_LOOK_EVERY)

    async def _keep_bridging(self) -> None:
        while not self._is_ending:
            if (uplink := self._instructions.uplink) is not None:
                self._tell(uplink=uplink.term)
                try:
                    await self._bridge(uplink)
                except UnauthorizedError as error:
                    self._note("bridge", str(error))
                    await asyncio.sleep(_RETRY_AFTER)
                self._unreached_since = math.inf
                self._tell(uplink=None, jobs=0)
            await asyncio.sleep(_LOOK_EVERY)

    async def _bridge(self, uplink: Uplink) -> None:
        """Until it is to take its work from elsewhere, and has finished what it holds."""
        bridge = Bridge(self._settings_for(uplink), on_status=self._on_status)
        running = asyncio.create_task(bridge.run())
        was_leaving, idle_looks = False, 0
        while not (await asyncio.wait([running], timeout=_LOOK_EVERY))[0]:
            if (is_leaving := self._instructions.uplink != uplink) != was_leaving:
                bridge.advertise(draining=(was_leaving := is_leaving))
            idle_looks = idle_looks + 1 if is_leaving and not self._account.jobs else 0
            if self._is_ending or idle_looks >= _IDLE_LOOKS or uplink.term not in self._instructions.standing:
                bridge.withdraw()
                break
        await running

    def _settings_for(self, uplink: Uplink) -> Settings:
        founding, token, own = self._founding, parse_token(uplink.token), parse_token(self._grid.access.token)
        return Settings(
            kind="master",
            name=founding.name,
            group=founding.group,
            only_user=founding.only_user,
            home_id=uplink.term,
            home_url=token.url or founding.root_url,
            home_trust=uplink.trust,
            identity=Identity.enrolled(founding.name, token, uplink.seed, lambda *given: sign_here("ad", *given)),
            host_url=self._grid.access.url,
            host_trust=Trust(own.pin),
            host_token=own,
        )

    def _on_status(self, status: BridgeStatus) -> None:
        self._tell(jobs=status.running + status.queued)
        self._note("bridge", status.message)
        self._unreached_since = min(self._unreached_since, time.monotonic()) if status.message else math.inf

    def _note(self, subject: str, trouble: str | None) -> None:
        self._troubles[subject] = trouble
        self._tell(trouble=next(filter(None, self._troubles.values()), None))

    def _fail(self, cause: str) -> None:
        self._is_ending = True
        self._tell(seat=None, failure=abridged(without_secrets(cause)))

    def _tell(self, **news: Any) -> None:
        if (account := msgspec.structs.replace(self._account, **news)) != self._account:
            self._account = account
            # Nobody listens once the worker has been killed.
            with contextlib.suppress(OSError):
                sys.stdout.buffer.write(msgspec.json.encode(account) + b"\n")
                sys.stdout.buffer.flush()


def abridged(cause: str) -> str:
    """On one line. Of a log that it quotes, the end says the most."""
    first, _, rest = cause.partition("\n")
    rest = " ".join(rest.split())
    return f"{first} {'...' if len(rest) > _MOST_OF_A_LOG else ''}{rest[-_MOST_OF_A_LOG:]}".strip()


def _whole_lines() -> Iterator[bytes]:
    """A worker that is killed may leave half a line."""
    return (line for line in sys.stdin.buffer if line.endswith(b"\n"))


def main(folder: str) -> NoReturn:
    configure_logging("master", "info")
    grid, lines = OwnGrid(folder), _whole_lines()
    founding = next(lines, None)
    # The keeper of a worker that was killed may still be returning its work. It then clears up by itself.
    with contextlib.suppress(Timeout), FileLock(f"{folder}.lock", blocking=founding is not None):
        grid.clear()
        try:
            if founding and (instructions := next(lines, None)):
                first = msgspec.json.decode(instructions, type=Instructions)
                Keeper(grid, msgspec.json.decode(founding, type=Founding), first).run(lines)
        except SystemExit:
            log.info("the start of its grid is abandoned")
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            grid.clear()
    # Without waiting for threads.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
