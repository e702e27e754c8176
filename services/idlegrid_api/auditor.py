"""Decides which requests go into the audit log, and holds back their answers until they are there."""

import asyncio
import re
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from msgspec.structs import replace

from idlegrid_api.rates import Buckets
from idlegrid_model.audit import AuditEntry, Ending
from idlegrid_model.errors import ForbiddenError, GridError, UnavailableError
from idlegrid_model.tokens import Caller, Role
from idlegrid_runtime.auditing import record, record_later, try_to_record
from idlegrid_runtime.bus import Bus

_SETBACKS_PER_SECOND = 5
_SAME_LOOK_SECONDS = 600.0
_MOST_LOOKS_REMEMBERED = 4096


@dataclass(slots=True)
class Trail:
    """What an endpoint has to say about its request."""

    action: str
    subject: str = ""
    owner: str | None = None
    """Set if an administrator is at something of this user's."""

    details: list[str] = field(default_factory=list)
    is_guarded: bool = False
    """It takes an administrator, so a refusal is recorded."""


class Auditor:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._setbacks = Buckets(_SETBACKS_PER_SECOND)
        self._left_out: Counter[str] = Counter()
        self._looks: OrderedDict[tuple[str, str, str], float] = OrderedDict()

    @asynccontextmanager
    async def watching(
        self, caller: Caller, request: web.Request, trail: Trail, *, is_act: bool
    ) -> AsyncIterator[None]:
        """An act is always recorded. Of a request that is only guarded, a refusal is."""
        # Only an administrator's word is stored beforehand, so that nobody else can fill the log.
        begun = _entry(caller, request, trail) if is_act and caller.role is Role.ADMIN else None
        is_prompt = begun is None or await try_to_record(self._bus, begun)
        outcome, cause = Ending.UNKNOWN, ""
        try:
            yield
            outcome = Ending.DONE
        except GridError as error:
            outcome, cause = _ending_of(error), str(error)
            raise
        finally:
            is_refusal = trail.is_guarded and outcome is Ending.REFUSED
            is_wanted = is_act or is_refusal or self._is_news(caller, request, trail)
            if is_wanted and (outcome is Ending.DONE or self._has_room(caller, trail)):
                entry = replace(_entry(caller, request, trail), outcome=outcome)
                entry = replace(entry, id=begun.id, time=begun.time) if begun else entry
                await asyncio.shield((record if is_prompt else record_later)(self._bus, replace(entry, cause=cause)))

    async def note_survey(self, caller: Caller, request: web.Request, trail: Trail) -> None:
        """Of a list or a stream, which may have the things of any number of users and so names none."""
        if self._is_new_look((caller.user, "", trail.action)):
            await asyncio.shield(record(self._bus, replace(_entry(caller, request, trail), outcome=Ending.DONE)))

    def _is_news(self, caller: Caller, request: web.Request, trail: Trail) -> bool:
        """Following another's application takes many requests, which count as one look."""
        if trail.owner is None or request.method != "GET":
            return trail.owner is not None
        return self._is_new_look((caller.user, trail.owner, re.sub(r"^(\d+)[_:].*", r"\1", trail.subject)))

    def _is_new_look(self, key: tuple[str, str, str]) -> bool:
        now = time.monotonic()
        if self._looks.get(key, now) > now:
            return False
        self._looks[key] = now + _SAME_LOOK_SECONDS
        self._looks.move_to_end(key)
        if len(self._looks) > _MOST_LOOKS_REMEMBERED:
            self._looks.popitem(last=False)
        return True

    def _has_room(self, caller: Caller, trail: Trail) -> bool:
        if caller.role is Role.ADMIN:
            return True
        now, key = time.monotonic(), f"{caller.role}/{caller.user}"
        if self._setbacks.delay(key, now):
            self._left_out[key] += 1
            return False
        self._setbacks.take(key, now)
        if left_out := self._left_out.pop(key, 0):
            trail.details.append(f"({left_out:,} more that came to nothing were too fast to be recorded)")
        return True


def _entry(caller: Caller, request: web.Request, trail: Trail) -> AuditEntry:
    # Anyone can send the header, so the peer is kept beside it.
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()[:64]
    return AuditEntry(
        user=caller.user if caller.role in (Role.ADMIN, Role.USER) else f"{caller.user} ({caller.role})",
        address=" via ".join(filter(None, (forwarded, request.remote))),
        action=trail.action,
        subject=trail.subject,
        owner=trail.owner,
        details=" ".join(trail.details),
        outcome=Ending.UNKNOWN,
    )


def _ending_of(error: GridError) -> Ending:
    if isinstance(error, ForbiddenError):
        return Ending.REFUSED
    return Ending.UNKNOWN if isinstance(error, UnavailableError) else Ending.FAILED
