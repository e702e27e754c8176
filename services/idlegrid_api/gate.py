"""Lets requests in: who is calling, and whether they have called too often."""

import asyncio
import math
import time
from collections import OrderedDict

from aiohttp import web

from idlegrid_api.rates import Buckets
from idlegrid_model.errors import TooManyRequestsError, UnauthorizedError
from idlegrid_model.tokens import Caller, parse_token
from idlegrid_runtime.auth import Authenticator

DEFAULT_REQUEST_RATE = 2000
UNKNOWN_TOKEN_RATE = 100
UNKNOWN_TOKEN_RATE_PER_ADDRESS = 20

MOST_KNOWN = 50_000

_LONGEST_WAIT = 5.0
_EVERYONE = ""


class ThrottledError(TooManyRequestsError):
    def __init__(self, message: str, delay: float) -> None:
        super().__init__(message)
        self.retry_after = math.ceil(delay)


class Strangers:
    """Paces tokens that this replica has not seen, each of which is a question to the coordinator.

    A good one cannot be told from a bad one beforehand, so they wait their turn, and one address cannot fill the line.
    """

    def __init__(self) -> None:
        self._by_address = Buckets(UNKNOWN_TOKEN_RATE_PER_ADDRESS)
        self._in_all = Buckets(UNKNOWN_TOKEN_RATE)

    def enter(self, address: str, now: float) -> float:
        """How long this one must wait."""
        delay = max(self._by_address.delay(address, now), self._in_all.delay(_EVERYONE, now))
        if delay > _LONGEST_WAIT:
            raise ThrottledError(
                f"too many unknown tokens: the limit is {UNKNOWN_TOKEN_RATE_PER_ADDRESS} a second from one address,"
                f" and {UNKNOWN_TOKEN_RATE} in all; try again shortly",
                delay - _LONGEST_WAIT,
            )
        self._by_address.take(address, now)
        self._in_all.take(_EVERYONE, now)
        return delay

    def proved_good(self, address: str) -> None:
        self._by_address.give_back(address)
        self._in_all.give_back(_EVERYONE)


class Gate:
    def __init__(self, authenticator: Authenticator, rate: float, bootstrap_token: str) -> None:
        self._authenticator = authenticator
        self._users = Buckets(rate)
        self._strangers = Strangers()
        self._bootstrap = parse_token(bootstrap_token).digest
        self._known: OrderedDict[str, None] = OrderedDict()

    async def admit(self, request: web.Request) -> Caller:
        caller = await self._identify(request)
        now = time.monotonic()
        if delay := self._users.delay(caller.user, now):
            raise ThrottledError(
                f"too many requests: the limit on request rate is {self._users.rate:g} a second"
                " for each user (IDLEGRID_REQUEST_RATE); try again shortly",
                delay,
            )
        self._users.take(caller.user, now)
        return caller

    async def _identify(self, request: web.Request) -> Caller:
        try:
            digest = parse_token(request.headers.get("Authorization", "").partition(" ")[2]).digest
        except UnauthorizedError:
            # It is refused without a question to anyone.
            return await self._authenticator.identify(request)
        if digest in self._known:
            self._known.move_to_end(digest)
        elif digest != self._bootstrap:
            return await self._meet(request, digest)
        try:
            return await self._authenticator.identify(request)
        except UnauthorizedError:
            self._known.pop(digest, None)
            raise

    async def _meet(self, request: web.Request, digest: str) -> Caller:
        # A proxy adds its client last. Whoever forges the header still meets the limit on all addresses together.
        address = request.headers.get("X-Forwarded-For", request.remote or "").rpartition(",")[2].strip()[:64]
        await asyncio.sleep(self._strangers.enter(address, time.monotonic()))
        caller = await self._authenticator.identify(request)
        self._known[digest] = None
        if len(self._known) > MOST_KNOWN:
            self._known.popitem(last=False)
        self._strangers.proved_good(address)
        return caller
