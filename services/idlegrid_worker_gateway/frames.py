"""Reads what workers send, whichever release they are of."""

from typing import get_args

import msgspec

from idlegrid_model.errors import FormatError
from idlegrid_model.protocol import PROTOCOL, FromWorker, Hello

_decoder: "msgspec.json.Decoder[FromWorker]" = msgspec.json.Decoder(FromWorker)
_KNOWN_TYPES = {frame.__name__ for frame in get_args(FromWorker)}


class _Greeting(msgspec.Struct):
    """As much of a Hello as every version of the protocol has."""

    protocol: int


class _AnyFrame(msgspec.Struct):
    type: str


def read_hello(data: bytes) -> Hello:
    """Raises FormatError for a version that this release does not speak."""
    version = msgspec.json.decode(data, type=_Greeting).protocol
    try:
        PROTOCOL.check(version)
    except FormatError as error:
        raise FormatError(f"{error} on the servers first" if version > PROTOCOL.current else str(error)) from None
    return msgspec.json.decode(data, type=Hello)


def read_frame(data: bytes) -> FromWorker | None:
    """None for a frame of an unknown type. A wrong one of a known type raises, since a result may be in it."""
    try:
        return _decoder.decode(data)
    except msgspec.ValidationError:
        if msgspec.json.decode(data, type=_AnyFrame).type in _KNOWN_TYPES:
            raise
        return None
