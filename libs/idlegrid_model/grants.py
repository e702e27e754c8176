"""What a signed URL lets its holder do with a file. As text, it is the URL's `owner`."""

import msgspec
from msgspec import Struct


class Grant(Struct, omit_defaults=True):
    owner: str = ""
    """The user whose file it is or becomes."""

    results_of: str = ""
    """For a download in place of an owner: it must be among the jobs' results that this holder has pinned."""

    max_stored: int | None = None
    stored: dict[str, int] = {}
    """For an upload: the owner's quota, and what they had in each warehouse when it was signed."""

    size: int | None = None
    """For a volunteer's upload: the file may have no more bytes."""

    def __str__(self) -> str:
        return self.owner if self == Grant(self.owner) else msgspec.json.encode(self).decode()


def parse_grant(text: str) -> Grant:
    return msgspec.json.decode(text, type=Grant) if text.startswith("{") else Grant(text)
