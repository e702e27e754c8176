"""Messages to and from the bytes on the broker."""

from functools import cache
from typing import Any, Protocol, get_args

import aio_pika
import msgspec
from aio_pika.abc import AbstractIncomingMessage, HeadersType

from idlegrid_model import (
    activity,
    audit,
    booking,
    flock_messages,
    identities,
    ledgers,
    messages,
    outlines,
    presence,
    quotas,
    requests,
    shares,
    storage,
    visit_requests,
)
from idlegrid_model.errors import GridError, InvalidError, TooLargeError, error_for
from idlegrid_model.limits import MAX_MESSAGE_BYTES
from idlegrid_model.messages import MESSAGE_FORMAT, Message
from idlegrid_model.requests import Request

_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    name: msgspec.json.Decoder(kind)
    for module in (
        activity,
        audit,
        booking,
        flock_messages,
        identities,
        ledgers,
        messages,
        outlines,
        presence,
        quotas,
        requests,
        shares,
        storage,
        visit_requests,
    )
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Message)
}


class Carrier(Protocol):
    """Carries bodies that are too long for the broker."""

    async def deposit(self, body: bytes) -> str: ...

    async def collect(self, receipt: str) -> bytes: ...


class Codec:
    def __init__(self, carrier: Carrier | None = None) -> None:
        self.carrier = carrier

    async def encode(self, value: object, *, lifetime: float | None = None, **properties: Any) -> aio_pika.Message:
        """A message, an answer, or the error that takes an answer's place."""
        headers: HeadersType = {"version": MESSAGE_FORMAT.current}
        if isinstance(value, GridError):
            headers["status"] = value.status
            value = str(value)
        body = msgspec.json.encode(value)
        if len(body) > MAX_MESSAGE_BYTES:
            headers["parcel"] = await self._needed_carrier().deposit(body)
            body = b""
        return aio_pika.Message(
            body,
            headers=headers,
            type=type(value).__name__,
            content_type="application/json",
            delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
            expiration=lifetime,
            **properties,
        )

    async def decode(self, incoming: AbstractIncomingMessage) -> Message:
        """Raises InvalidError for what can never be read, and UnavailableError for a parcel out of reach."""
        decoder = _DECODERS.get(incoming.type or "")
        if decoder is None:
            raise InvalidError(f"unknown message type {incoming.type!r}")
        try:
            message: Message = decoder.decode(await self.body(incoming))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidError(f"malformed {incoming.type}: {error}") from None
        return message

    async def body(self, incoming: AbstractIncomingMessage) -> bytes:
        """The JSON that was sent. Raises the error that was sent in its place."""
        headers = incoming.headers
        if not isinstance(version := headers.get("version"), int):
            raise InvalidError("the message has no version header")
        MESSAGE_FORMAT.check(version)
        receipt, status = headers.get("parcel"), headers.get("status")
        body = incoming.body if receipt is None else await self._needed_carrier().collect(str(receipt))
        if isinstance(status, int):
            raise error_for(status, msgspec.json.decode(body, type=str))
        return body

    def _needed_carrier(self) -> Carrier:
        if self.carrier is None:
            raise TooLargeError(f"this service's messages are limited to {MAX_MESSAGE_BYTES} bytes")
        return self.carrier


@cache
def answer_decoder(kind: type[Request[Any]]) -> msgspec.json.Decoder[Any]:
    (answer,) = get_args(vars(kind)["__orig_bases__"][0])
    return msgspec.json.Decoder(answer)
