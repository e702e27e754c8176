"""The places outside a submit folder that its own files name. The grid may choose no other."""

import re
from collections import defaultdict
from collections.abc import Iterable

from idlegrid_model.paths import parents

# In a place, these stand for what is known only once a job exists. They are numbers, since those can go wherever a
# submit file has a macro.
ANY_NUMBER = 1_987_650_431
ANY_ITEM = 1_987_650_432

_WILDCARDS = {str(ANY_NUMBER): "[0-9]+", str(ANY_ITEM): "[^/]+"}
_WILDCARD = re.compile(f"({'|'.join(_WILDCARDS)})")


class Places:
    """Folder paths, each with all that is under it."""

    def __init__(self, places: Iterable[str]) -> None:
        self._by_start: defaultdict[str, list[str]] = defaultdict(list)
        """By what comes before the first wildcard, so that a path is compared with only a few."""

        for place in places:
            parts = _WILDCARD.split(place)
            self._by_start[parts[0]].append("".join(_WILDCARDS.get(part) or re.escape(part) for part in parts))
        self._lengths = {len(start) for start in self._by_start}

    def __contains__(self, path: str) -> bool:
        patterns = (pattern for length in self._lengths for pattern in self._by_start.get(path[:length], ()))
        return any(re.fullmatch(pattern, each) for pattern in patterns for each in (path, *parents(path)))


def has_wildcard(path: str) -> bool:
    return _WILDCARD.search(path) is not None
