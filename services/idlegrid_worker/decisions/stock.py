"""Which large files the worker holds or is fetching, so that the grid can send it the jobs that need them."""

from itertools import islice

from idlegrid_model.affinity import LARGE_FILE_BYTES, MAX_FILES_TOLD, file_key


class Stock:
    def __init__(self) -> None:
        self.version = 0
        """Rises when a file comes or goes."""

        self._copies: dict[int, int] = {}
        """In how many forms each file is held. The most recently used is last."""

        self._told: list[int] | None = []

    def add(self, sha256: str, size: int) -> None:
        if size >= LARGE_FILE_BYTES:
            self._use(file_key(sha256), more_copies=1)

    def use(self, sha256: str, size: int) -> None:
        if size >= LARGE_FILE_BYTES:
            self._use(file_key(sha256), more_copies=0)

    def remove(self, sha256: str, size: int) -> bool:
        """Whether that was the last copy of a large file."""
        if size < LARGE_FILE_BYTES:
            return False
        key = file_key(sha256)
        self._copies[key] -= 1
        if self._copies[key]:
            return False
        del self._copies[key]
        self.version += 1
        self._told = None
        return True

    def keys(self) -> list[int]:
        """The most recently used first."""
        if self._told is None:
            self._told = list(islice(reversed(self._copies), MAX_FILES_TOLD))
        return self._told

    def _use(self, key: int, more_copies: int) -> None:
        self.version += key not in self._copies
        self._copies[key] = self._copies.pop(key, 0) + more_copies
        self._told = None
