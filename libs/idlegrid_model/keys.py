"""The keys of applications whose files are encrypted."""

from typing import Annotated

from msgspec import Meta, Struct

KeyId = Annotated[str, Meta(pattern="^[0-9a-f]{32}$", max_length=32)]


class ApplicationKey(Struct):
    id: Annotated[KeyId, Meta(description="What the workflow has as its key_id. It is no secret")]
    key: Annotated[bytes, Meta(description="64 bytes, for AES-256-SIV")]
