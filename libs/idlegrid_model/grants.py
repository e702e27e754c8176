"""What a signed URL lets its holder do with a file. As text, it is the URL's `owner`."""

from typing import NamedTuple


class Grant(NamedTuple):
    owner: str = ""
    """The user whose file it is or becomes."""

    room: int | None = None
    """For an upload, the most bytes that the owner may then have in that warehouse."""

    results_of: str = ""
    """For a download in place of an owner: it must be among the jobs' results that this holder has pinned."""

    def __str__(self) -> str:
        if self.room is None and not self.results_of:
            return self.owner
        return f"{self.owner}|{'' if self.room is None else self.room}|{self.results_of}"


def parse_grant(text: str) -> Grant:
    owner, _, rest = text.partition("|")
    room, _, results_of = rest.partition("|")
    return Grant(owner, int(room) if room else None, results_of)
