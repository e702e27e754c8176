"""The base of every frame, and the bounded values that frames are made of."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.ids import USER_PARTITIONS
from idlegrid_model.limits import MAX_ATTRIBUTES

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
Partition = Annotated[int, Meta(ge=0, lt=USER_PARTITIONS)]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Attributes = Annotated[dict[str, bool | Integer | float | str], Meta(max_length=MAX_ATTRIBUTES)]


class Frame(Struct, tag=True, kw_only=True, omit_defaults=True):
    pass
