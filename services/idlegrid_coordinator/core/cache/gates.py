"""What a step with `cache` knows of its jobs between their being let in and their success."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from idlegrid_coordinator.core.cache.fingerprints import Fingerprinter

_MISSES_PER_PAGE = 64


class Miss(Struct, array_like=True, gc=False):
    """A job that was looked up, and has to run."""

    key: str
    cause: str
    outdated: int = 0
    """Attempts up to this number were given other inputs than the key stands for."""


class Gate:
    def __init__(self) -> None:
        self.spans: deque[range] = deque()
        """The positions among which waiting jobs are to be looked up."""

        self.asked: set[int] = set()
        self.fingerprinter: Fingerprinter | None = None
        self.pages: dict[int, dict[int, Miss]] = {}
        """The misses by position, as they are stored."""

        self.changed_pages: set[int] = set()

    def miss(self, position: int) -> Miss | None:
        return self.pages.get(position // _MISSES_PER_PAGE, {}).get(position)

    def misses(self) -> list[tuple[int, Miss]]:
        return [each for page in self.pages.values() for each in page.items()]

    def keep(self, position: int, miss: Miss) -> None:
        page = position // _MISSES_PER_PAGE
        self.pages.setdefault(page, {})[position] = miss
        self.changed_pages.add(page)

    def drop(self, position: int) -> None:
        """This alone does not make a page worth storing, unless it was the last there."""
        page = position // _MISSES_PER_PAGE
        if self.pages.get(page, {}).pop(position, None) and not self.pages[page]:
            del self.pages[page]
            self.changed_pages.add(page)

    def take_changed_pages(self) -> Iterator[tuple[int, dict[int, Miss] | None]]:
        pages, self.changed_pages = sorted(self.changed_pages), set()
        return ((page, self.pages.get(page)) for page in pages)
