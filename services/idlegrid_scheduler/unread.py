"""New shapes whose expressions have yet to be parsed. Users take turns, so that long ones hold up nobody else."""

from collections.abc import Iterator

from idlegrid_model.messages import Backlog
from idlegrid_model.shapes import Shape

Version = tuple[int, int]

# About a fifth of a second of parsing.
_CHARACTERS_A_ROUND = 150_000


class Unread:
    def __init__(self) -> None:
        self._allowance = _CHARACTERS_A_ROUND
        self._by_owner: dict[str, dict[Shape, tuple[Version, Backlog]]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_owner)

    def may_read(self, shape: Shape) -> bool:
        """Whether there is time for it in this round. If so, the time is taken."""
        if self._allowance <= 0 and shape.characters:
            return False
        self._allowance -= shape.characters
        return True

    def put_off(self, backlog: Backlog, version: Version) -> None:
        own = self._by_owner.setdefault(backlog.shape.owner, {})
        if backlog.shape not in own or version > own[backlog.shape][0]:
            own[backlog.shape] = version, backlog

    def next_round(self) -> Iterator[tuple[Version, Backlog]]:
        self._allowance = _CHARACTERS_A_ROUND
        while self._by_owner and self._allowance > 0:
            own = self._by_owner.pop(owner := next(iter(self._by_owner)))
            version, backlog = own.pop(next(iter(own)))
            if own:
                self._by_owner[owner] = own
            self._allowance -= backlog.shape.characters
            yield version, backlog
