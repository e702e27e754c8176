"""What a request's token proves. The coordinator knows; its answers are cached, and its changes announced."""

import asyncio
import hmac
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice

from aiohttp import web
from aiohttp.typedefs import Handler

from idlegrid_model import routes
from idlegrid_model.errors import GridError, InvalidError, RevokedError, UnauthorizedError, UnavailableError
from idlegrid_model.identities import CheckTokens, TokensChanged
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Message
from idlegrid_model.tokens import Caller, Credential, Denial, Role, TokenKind, parse_token
from idlegrid_runtime.batches import Batches
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.settings import Settings
from idlegrid_security.master_key import MasterKey

_CACHE_SECONDS = 60.0
_CHECK_TIMEOUT = 5.0
_CHECKED_AT_ONCE = 1000
_EXPIRED = "that token has expired; ask an administrator for a new one"


@dataclass(slots=True)
class _Checked:
    credential: Credential
    expires: float
    fresh_until: float
    """0 once there is cause to doubt it."""

    is_revoked: bool = False
    """Or changed in some other way: an event has named it, so it is of no use even in an outage."""


@dataclass(eq=False, slots=True)
class _Connection:
    limit: asyncio.Timeout
    caller: Caller | None = None
    cause: GridError | None = None

    def hear(self, checked: _Checked) -> None:
        caller, self.caller = self.caller, checked.credential.caller
        if caller not in (None, self.caller):
            self.end(UnavailableError("your groups have changed since you asked; ask again"))
        elif checked.expires < math.inf and self.cause is None and not self.limit.expired():
            self.limit.reschedule(asyncio.get_running_loop().time() + checked.expires - time.monotonic())

    def end(self, cause: GridError) -> None:
        if not self.limit.expired():
            self.cause = cause
            self.limit.reschedule(0)


@dataclass(eq=False, slots=True)
class _Question:
    digests: frozenset[str]
    is_overtaken: bool = True
    """Its answer may be from before a change that was announced while it was on its way."""


class Authenticator:
    def __init__(self, bus: Bus, directory: Directory, master_key: MasterKey) -> None:
        self._master_key = master_key
        self._bus = bus
        self._preset: dict[str, Credential] = {}
        self._cache: dict[str, _Checked] = {}
        self._open: defaultdict[str, set[_Connection]] = defaultdict(set)
        self._revision: int | None = None
        self._questions: set[_Question] = set()
        self._to_check_again: dict[str, None] = {}
        self._has_doubts = asyncio.Event()
        self._asking = Batches(self._ask, _CHECKED_AT_ONCE)
        directory.listeners.append(self._on_event)

    def preset(self, settings: Settings, name: str, caller: Caller) -> None:
        """Accepts the token in a setting without asking the coordinator. It is the operator's own."""
        try:
            self._preset[parse_token(settings.secret(name)).digest] = Credential(caller, name.lower(), replaces=True)
        except UnauthorizedError:
            raise InvalidError(f"IDLEGRID_{name} must be printable ASCII, with no space or dot") from None

    def voucher_for(
        self, digest: str, user: str, role: Role, parent: str | None = None, kind: TokenKind | None = None
    ) -> bytes:
        """What was derived from the token in a setting ends when that is changed, of which no coordinator hears."""
        presets = [each for each, credential in self._preset.items() if credential.id == parent]
        # A link is public, so a changed record must not make a join token of it.
        purpose = "volunteer link" if kind is TokenKind.VOLUNTEERS else "token"
        return self._master_key.derive(purpose, digest, user, role.value, *filter(None, [parent]), *presets)

    def is_preset(self, digest: str) -> bool:
        return digest in self._preset

    async def identify(self, request: web.Request) -> Caller:
        return (await self.credential_of(token_digest(request))).caller

    async def credential_of(self, digest: str) -> Credential:
        """As `check`, of a token in a header. Anyone may have a volunteer link's, so that proves nothing there."""
        if (credential := await self.check(digest)).kind is TokenKind.VOLUNTEERS:
            raise UnauthorizedError("that is the token of a volunteer link, which only works in a browser's tab")
        return credential

    async def check(self, digest: str) -> Credential:
        """Raises UnauthorizedError only when the token is known to be bad; no answer is UnavailableError."""
        if preset := self._preset.get(digest):
            return preset
        if (checked := self._cache.get(digest)) is not None and 0 < checked.fresh_until <= time.monotonic():
            # Nothing speaks against it, and a whole fleet may be dialling: it is asked about with the others.
            self._believe_for_now(digest, checked)
        elif checked is None or not checked.fresh_until:
            try:
                if isinstance(verdict := (await self._asking.with_others(digest))[digest], Denial):
                    raise _error_for(verdict)
                return verdict
            except UnavailableError:
                if checked is None or checked.is_revoked:
                    raise
                # An outage neither locks out those who were let in, nor makes their every request wait.
                self._believe_for_now(digest, checked)
        if checked.expires <= time.monotonic():
            raise UnauthorizedError(_EXPIRED)
        return checked.credential

    @asynccontextmanager
    async def while_valid(self, digest: str) -> AsyncIterator[Credential]:
        """Interrupts what is within with UnauthorizedError once the token is revoked or expires."""
        async with self._watching(digest):
            yield await self.check(digest)

    @asynccontextmanager
    async def _watching(self, digest: str) -> AsyncIterator[None]:
        connection = _Connection(asyncio.timeout(None))
        try:
            async with connection.limit:
                self._open[digest].add(connection)
                if (checked := self._cache.get(digest)) and checked.fresh_until > time.monotonic():
                    connection.hear(checked)
                yield
        except TimeoutError:
            if not connection.limit.expired():
                raise
            raise connection.cause or UnauthorizedError(_EXPIRED) from None
        finally:
            self._open[digest].discard(connection)
            if not self._open[digest]:
                del self._open[digest]

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Ends a wait or a stream with its token. A request that changes something is left to finish."""
        try:
            digest = token_digest(request)
        except UnauthorizedError:
            return await handler(request)
        if request.method != "GET" or digest in self._preset:
            return await handler(request)
        try:
            async with self._watching(digest):
                return await handler(request)
        except GridError:
            if request.writer.output_size and request.transport is not None:
                request.transport.abort()
            raise

    def doubt_all(self) -> None:
        """For whoever has changed tokens or groups, and must not answer from before that while the event travels."""
        self._overtake(None)
        for checked in self._cache.values():
            checked.fresh_until = 0

    def forget(self, digests: list[str]) -> None:
        """These have been revoked or changed. One with open connections is kept until it has been asked about."""
        self._doubt(digests)
        for digest in self._cache.keys() & digests:
            self._cache[digest].is_revoked = True
            if digest not in self._open:
                del self._cache[digest]

    async def run(self) -> None:
        """Asks again about the tokens of open connections, when there is cause."""
        # Events were missed while the broker was away.
        self._doubt(None)
        while True:
            await self._has_doubts.wait()
            self._has_doubts.clear()
            while digests := list(islice(self._to_check_again, _CHECKED_AT_ONCE)):
                await despite_outages(partial(self._ask, digests))

    def _believe_for_now(self, digest: str, checked: _Checked) -> None:
        checked.fresh_until = time.monotonic() + _CACHE_SECONDS
        self._to_check_again[digest] = None
        self._has_doubts.set()
        for connection in self._open.get(digest, ()):
            connection.hear(checked)

    async def _ask(self, digests: list[str]) -> dict[str, Credential | Denial]:
        self._questions.add(question := _Question(frozenset(digests)))
        try:
            while question.is_overtaken:
                question.is_overtaken, asked = False, time.monotonic()
                verdicts = await self._bus.ask(routes.partition(GRID_PARTITION), CheckTokens(digests), _CHECK_TIMEOUT)
        finally:
            self._questions.remove(question)
        verdicts = {digest: self._if_genuine(digest, verdict) for digest, verdict in verdicts.items()}
        for digest, verdict in verdicts.items():
            self._note(digest, verdict, asked)
        return verdicts

    def _if_genuine(self, digest: str, verdict: Credential | Denial) -> Credential | Denial:
        if isinstance(verdict, Denial) or verdict.machine is not None:
            return verdict
        voucher = self.voucher_for(digest, verdict.caller.user, verdict.caller.role, verdict.parent, verdict.kind)
        if hmac.compare_digest(verdict.voucher, voucher):
            return verdict
        if verdict.parent is not None:
            return Denial("the token that this one was made with is no longer the grid's")
        return Denial("that token was not made with this grid's master key, or its record has been changed")

    def _note(self, digest: str, verdict: Credential | Denial, at: float) -> None:
        self._to_check_again.pop(digest, None)
        if isinstance(verdict, Denial):
            self._cache.pop(digest, None)
        else:
            expires = math.inf if verdict.seconds_left is None else at + verdict.seconds_left
            self._cache[digest] = _Checked(verdict, expires, at + _CACHE_SECONDS)
        for connection in self._open.get(digest, ()):
            if isinstance(verdict, Denial):
                connection.end(_error_for(verdict))
            else:
                connection.hear(self._cache[digest])

    def _on_event(self, message: Message) -> None:
        if isinstance(message, TokensChanged) and message.revision != self._revision:
            self.forget(message.digests)
            if not message.digests or message.revision - 1 != self._revision:
                self._doubt(None)
            self._revision = message.revision

    def _overtake(self, digests: list[str] | None) -> None:
        for question in self._questions:
            question.is_overtaken |= digests is None or not question.digests.isdisjoint(digests)

    def _doubt(self, digests: list[str] | None) -> None:
        self._overtake(digests)
        for digest in self._cache.keys() if digests is None else self._cache.keys() & digests:
            self._cache[digest].fresh_until = 0
            if digest in self._open:
                self._to_check_again[digest] = None
        self._has_doubts.set()


def _error_for(denial: Denial) -> UnauthorizedError:
    return (RevokedError if denial.of_machine else UnauthorizedError)(denial.message)


def token_digest(request: web.Request) -> str:
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise UnauthorizedError("send a token, as 'Authorization: Bearer TOKEN'")
    return parse_token(text).digest
