"""What a parked message says about itself. Anything may be in it: that may be why it is parked."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from idlegrid_model.limits import KIB
from idlegrid_model.operations import ParkedMessage
from idlegrid_model.units import format_size

_DECODED_BYTES = 64 * KIB
_QUOTED_BYTES = 2 * KIB
_DEEPEST = 64
_LONGEST_QUEUE_NAME = 255
_MARKS_OF_DEATH = ("parked-", "x-death", "x-first-death-", "x-last-death-", "x-delivery-count", "x-acquired-count")
_BROKERS_REASONS = {
    "rejected": "its consumer rejected it",
    "expired": "it expired",
    "maxlen": "its queue was full",
    "delivery_limit": "it was delivered too often",
}

Headers = Mapping[str, Any]


class Death(NamedTuple):
    queue: str | None = None
    at: datetime | None = None
    cause: str | None = None


def death_of(headers: Headers) -> Death:
    """A service's account comes first: any of the broker's beside it is of an earlier passage through a grace queue."""
    if "parked-queue" in headers:
        queue, at, cause = (headers.get(f"parked-{name}") for name in ("queue", "at", "cause"))
        return Death(_queue(queue), _time(at), _text(cause))
    match headers.get("x-death"):
        case [dict() as latest, *_]:
            reason = _text(latest.get("reason")) or "no reason given"
            cause = f"dead-lettered by the broker: {_BROKERS_REASONS.get(reason, reason)}"
            return Death(_queue(latest.get("queue")), _time(latest.get("time")), cause)
    return Death()


def revived(headers: Headers) -> dict[str, Any]:
    """The headers that it had in life."""
    return {name: value for name, value in headers.items() if not name.startswith(_MARKS_OF_DEATH)}


def describe(position: int, type: str | None, headers: Headers, body: bytes) -> ParkedMessage:
    queue, died, cause = death_of(headers)
    letter = ParkedMessage(position=position, type=type, queue=queue, died=died, cause=cause, bytes=len(body))
    try:
        letter.body = _decode(body)
    except ValueError as error:
        letter.text, letter.note = _text(body[:_QUOTED_BYTES]), str(error)
        if len(body) > _QUOTED_BYTES:
            letter.note += f"; these are the first {format_size(_QUOTED_BYTES)}"
    return letter


def _decode(body: bytes) -> object:
    if len(body) > _DECODED_BYTES:
        raise ValueError("the body is too long to decode")
    try:
        level = [decoded := msgspec.json.decode(body)]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError("the body is not JSON") from None
    for _ in range(_DEEPEST):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [item for container in containers for item in container]):
            return decoded
    raise ValueError("the body is nested too deeply to decode")


def _text(value: object) -> str | None:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def _queue(value: object) -> str | None:
    return value if isinstance(value, str) and 0 < len(value.encode()) <= _LONGEST_QUEUE_NAME else None


def _time(value: object) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
