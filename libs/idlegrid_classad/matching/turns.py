"""A queue in which owners share the time equally."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from idlegrid_classad.limits import Budget

Item = TypeVar("Item", bound=Hashable)

_STEPS_PER_TURN = 5


class Turns(Generic[Item]):
    """The owner who has had the fewest steps goes next. An item is queued once at most."""

    def __init__(self, meter: Budget) -> None:
        self._meter = meter
        self._owners: dict[Item, str] = {}
        self._queues: dict[str, OrderedDict[Item, None]] = {}
        self._heap: list[tuple[int, int, str]] = []
        self._tickets = count()  # Ties go in order of arrival, which keeps the slots of a batch close together.
        self._now = 0

    def __bool__(self) -> bool:
        return bool(self._owners)

    def push(self, owner: str, item: Item) -> None:
        if self._owners.get(item) == owner:
            return
        self.discard(item)
        if owner not in self._queues:
            self._queues[owner] = OrderedDict()
            heappush(self._heap, (self._now, next(self._tickets), owner))
        self._queues[owner][item] = None
        self._owners[item] = owner

    def discard(self, item: Item) -> None:
        if item in self._owners:
            del self._queues[self._owners.pop(item)][item]
            if not self._owners:
                self._queues.clear()
                self._heap.clear()

    def serve(self, work: Callable[[Item], None], steps: int) -> None:
        """Takes at least one item. `work` pushes an item back if there is more to do."""
        floor = self._meter.left - max(steps, 1)
        while self._owners and self._meter.left > floor:
            self._now, _, owner = heappop(self._heap)
            queue = self._queues[owner]
            if not queue:
                del self._queues[owner]
                continue
            item, _ = queue.popitem(last=False)
            del self._owners[item]
            before = self._meter.left
            self._meter.left -= _STEPS_PER_TURN
            work(item)
            if self._queues.get(owner) is queue:
                heappush(self._heap, (self._now + before - self._meter.left, next(self._tickets), owner))
