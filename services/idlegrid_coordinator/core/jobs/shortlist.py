"""Which shapes the scheduler hears of: each user's most urgent, and the rest as those drain."""

import bisect
from collections import Counter, defaultdict

from msgspec.structs import replace

from idlegrid_model.limits import MAX_SHAPES_PER_USER
from idlegrid_model.shapes import Shape

# Of shapes that differ in nothing but priority, so that jobs which no worker can take do not hide those that one can.
_PRIORITIES = 32

# A shape counts once more for so many characters of expressions, which bounds the size of a Demand too.
_CHARACTERS_PER_SHAPE = 400


class Shortlist:
    def __init__(self) -> None:
        self.shapes: dict[Shape, None] = {}
        self.changed: dict[Shape, None] = {}
        """Those whose figures the scheduler should get next, with those that it should forget."""

        self._alike: dict[Shape, list[Shape]] = {}
        """In rising order of priority, by the rest of the shape."""

        self._weights: Counter[str] = Counter()
        self._waiting: defaultdict[str, dict[Shape, None]] = defaultdict(dict)

    def touch(self, shape: Shape) -> None:
        if shape in self.shapes:
            self.changed[shape] = None

    def add(self, shape: Shape) -> None:
        alike = self._alike.setdefault(replace(shape, priority=0), [])
        alike.insert(at := bisect.bisect(alike, shape.priority, key=_priority), shape)
        if at >= len(alike) - _PRIORITIES:
            if len(alike) > _PRIORITIES:
                self._withdraw(alike[-_PRIORITIES - 1])
            self._waiting[shape.owner][shape] = None
            self._admit(shape.owner)

    def remove(self, shape: Shape) -> None:
        alike = self._alike[rest := replace(shape, priority=0)]
        del alike[at := bisect.bisect_left(alike, shape.priority, key=_priority)]
        self._withdraw(shape)
        if len(alike) >= _PRIORITIES and at > len(alike) - _PRIORITIES:
            self._waiting[shape.owner][alike[-_PRIORITIES]] = None
        elif not alike:
            del self._alike[rest]
        self._admit(shape.owner)

    def reconsider(self) -> None:
        """Lets urgent shapes that came late take the places of others."""
        for owner in [owner for owner, waiting in self._waiting.items() if waiting]:
            own = [*(shape for shape in self.shapes if shape.owner == owner), *self._waiting[owner]]
            for shape in own:
                self._withdraw(shape)
            self._waiting[owner] = dict.fromkeys(sorted(own, key=_priority, reverse=True))
            self._admit(owner)

    def _admit(self, owner: str) -> None:
        waiting = self._waiting[owner]
        while waiting and self._weights[owner] < MAX_SHAPES_PER_USER:
            del waiting[shape := next(iter(waiting))]
            self._weights[owner] += _weight(shape)
            self.shapes[shape] = self.changed[shape] = None

    def _withdraw(self, shape: Shape) -> None:
        self._waiting[shape.owner].pop(shape, None)
        if shape in self.shapes:
            del self.shapes[shape]
            self._weights[shape.owner] -= _weight(shape)
            self.changed[shape] = None


def _priority(shape: Shape) -> int:
    return shape.priority


def _weight(shape: Shape) -> int:
    return 1 + shape.characters // _CHARACTERS_PER_SHAPE
