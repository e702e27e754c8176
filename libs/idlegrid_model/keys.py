"""The keys of applications whose files are encrypted."""

from typing import Annotated

from msgspec import Meta, Struct

KeyId = Annotated[str, Meta(pattern="^[0-9a-f]{32}$", max_length=32)]

NOT_FOR_HOSTED = (
    "encrypt is not for a hosted application, whose own files are plain for all who run it; submit its workflow file"
)
NOT_FOR_SHARED_FOLDERS = (
    "encrypt is not for HTCondor's files, nor for steps with transfer or node, since the grid itself reads the folder"
    " that they share; write it as a workflow with inputs and outputs"
)


class ApplicationKey(Struct):
    id: Annotated[KeyId, Meta(description="What the workflow has as its key_id. It is no secret")]
    key: Annotated[bytes, Meta(description="64 bytes, for AES-256-SIV")]
