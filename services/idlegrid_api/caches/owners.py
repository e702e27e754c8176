"""Whose each application is. That never changes, so it is asked once."""

from collections import OrderedDict

_MOST_KEPT = 16384


class Owners:
    def __init__(self) -> None:
        self._owners: OrderedDict[int, str] = OrderedDict()

    def get(self, application: int) -> str | None:
        return self._owners.get(application)

    def note(self, application: int, owner: str) -> None:
        self._owners[application] = owner
        if len(self._owners) > _MOST_KEPT:
            self._owners.popitem(last=False)
