"""Whom a request's token stands for. The coordinator knows; its answers are cached."""

import time
from typing import NamedTuple

from aiohttp import web

from idlegrid_model import routes
from idlegrid_model.errors import InvalidError, UnauthorizedError, UnavailableError
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Message, TokenRevoked
from idlegrid_model.requests import CheckToken
from idlegrid_model.tokens import Caller, parse_token
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.settings import Settings

# Bounds how long a token outlives a revocation whose event was lost.
_CACHE_SECONDS = 60.0
_CHECK_TIMEOUT = 5.0


class _Checked(NamedTuple):
    caller: Caller
    at: float


class Authenticator:
    def __init__(self, bus: Bus, directory: Directory) -> None:
        self._bus = bus
        self._preset: dict[str, Caller] = {}
        self._cache: dict[str, _Checked] = {}
        directory.listeners.append(self._on_event)

    def preset(self, settings: Settings, name: str, caller: Caller) -> None:
        """Accepts the token in a setting without asking the coordinator."""
        try:
            self._preset[parse_token(settings.secret(name)).digest] = caller
        except UnauthorizedError:
            raise InvalidError(f"IDLEGRID_{name} must be printable ASCII, with no space or dot") from None

    async def identify(self, request: web.Request) -> Caller:
        """Raises UnauthorizedError only when the token is known to be bad; no answer is UnavailableError."""
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorizedError("send a token, as 'Authorization: Bearer TOKEN'")
        digest = parse_token(text).digest
        return self._preset.get(digest) or await self._check(digest)

    async def _check(self, digest: str) -> Caller:
        cached = self._cache.get(digest)
        if cached is not None and time.monotonic() - cached.at < _CACHE_SECONDS:
            return cached.caller
        try:
            caller = await self._bus.ask(routes.partition(GRID_PARTITION), CheckToken(digest), _CHECK_TIMEOUT)
        except UnauthorizedError:
            self._cache.pop(digest, None)
            raise
        except UnavailableError:
            if cached is None:
                raise
            # An outage neither locks out those who were let in, nor makes their every request wait.
            caller = cached.caller
        self._cache[digest] = _Checked(caller, time.monotonic())
        return caller

    def _on_event(self, message: Message) -> None:
        if isinstance(message, TokenRevoked):
            self._cache.pop(message.digest, None)
