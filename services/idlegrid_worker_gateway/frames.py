"""Reads what workers send, whichever release they are of."""

import re
from typing import get_args

import msgspec

from idlegrid_model.ads import WORKER_ATTRIBUTES
from idlegrid_model.errors import FormatError, InvalidError, TooLargeError
from idlegrid_model.expressions import MAX_ATTRIBUTE_CHARACTERS, check_attributes
from idlegrid_model.policies import GROUP_NAME
from idlegrid_model.protocol import PROTOCOL, Ad, FromWorker, Hello
from idlegrid_model.units import format_size

MAX_AD_BYTES = 2 * MAX_ATTRIBUTE_CHARACTERS

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""All that the decoder raises for bytes that are no frame."""

_decoder: "msgspec.json.Decoder[FromWorker]" = msgspec.json.Decoder(FromWorker)
_KNOWN_TYPES = {frame.__name__ for frame in get_args(FromWorker)}


class _Greeting(msgspec.Struct):
    """As much of a Hello as every version of the protocol has."""

    protocol: int


class _AnyFrame(msgspec.Struct):
    type: str


def read_hello(data: bytes) -> Hello:
    """Raises FormatError for a version that this release does not speak, and InvalidError for a bad ad."""
    version = msgspec.json.decode(data, type=_Greeting).protocol
    try:
        PROTOCOL.check(version)
    except FormatError as error:
        raise FormatError(f"{error} on the servers first" if version > PROTOCOL.current else str(error)) from None
    hello = msgspec.json.decode(data, type=Hello)
    _check_ad(hello.ad)
    return hello


def read_frame(data: bytes) -> FromWorker | None:
    """None for a frame of an unknown type. A wrong one of a known type raises, since a result may be in it."""
    try:
        return _decoder.decode(data)
    except msgspec.ValidationError:
        if msgspec.json.decode(data, type=_AnyFrame).type in _KNOWN_TYPES:
            raise
        return None


def _check_ad(ad: Ad) -> None:
    if (size := len(msgspec.json.encode(ad))) > MAX_AD_BYTES:
        raise TooLargeError(
            f"its ad has {format_size(size)}, over the limit of {format_size(MAX_AD_BYTES)}; shorten its --attr"
        )
    if ad.group is not None and not re.fullmatch(GROUP_NAME, ad.group):
        raise InvalidError(f"its --group is not a group's name: {ad.group!r}")
    try:
        check_attributes(ad.attr, WORKER_ATTRIBUTES)
    except InvalidError as error:
        # A close frame has no room for the pointer.
        raise InvalidError(f"its --attr: {str(error).splitlines()[0]}") from None
