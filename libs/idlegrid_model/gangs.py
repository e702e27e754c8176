"""One attempt whose ranks are spread over several workers."""

from msgspec import Struct


class Endpoint(Struct, frozen=True):
    """Where a worker's peers have been shown to reach it."""

    address: str
    port: int


class Member(Struct, frozen=True):
    worker: str
    ranks: int
    endpoint: Endpoint | None = None
    """None if it is the only member."""


class Gang(Struct, frozen=True):
    """Ranks are numbered in the order of the members. The first leads: it reports the attempt's one result."""

    secret: bytes
    """By which the members know each other. Each attempt has its own."""

    members: tuple[Member, ...]
    own: int
    """Which of them this assignment is for."""

    @property
    def size(self) -> int:
        return sum(member.ranks for member in self.members)

    @property
    def own_ranks(self) -> range:
        first = sum(member.ranks for member in self.members[: self.own])
        return range(first, first + self.members[self.own].ranks)
