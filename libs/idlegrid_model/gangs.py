"""One attempt whose ranks are spread over several workers."""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import Literal

from msgspec import Struct

RANK = "rank"
"""A placeholder in an MPI job's command, environment, standard input and outputs. A sweep's own of that name wins."""

Ending = Literal["any-failure", "rank-0", "all"]
"""What ends an MPI job, besides the end of all its ranks. With the last two, only rank 0's exit status counts."""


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
        return self.ranks_of(self.own)

    def ranks_of(self, member: int) -> range:
        first = sum(each.ranks for each in self.members[:member])
        return range(first, first + self.members[member].ranks)

    def member_of(self, rank: int) -> int:
        return bisect_right(list(accumulate(member.ranks for member in self.members)), rank)


def rank_stream(rank: int, stream: str) -> str:
    """The output that holds one rank's stream, if the step's `transfer` names a file for each."""
    return f".idlegrid-ranks/{rank}.{stream}"


def set_aside(path: str, rank: int) -> str:
    """For an output whose path a lower rank's worker has used for other bytes. `rank` is its own worker's first."""
    return f"{path}.rank-{rank}"


def before_setting_aside(path: str) -> str:
    return re.sub(r"\.rank-[0-9]+(?=/|\Z|\.rank-)", "", path)
