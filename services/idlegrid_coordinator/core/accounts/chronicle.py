"""What a partition's users have queued and run over time: for each length of interval, a ring of the latest."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_model.activity import INTERVALS, MAX_INTERVALS, Work

RECORD_PREFIX = "chronicle/"

_BUCKETS_PER_PAGE = 12
# With room for the present interval, and for the page that has only just begun.
_PAGES_PER_RING = math.ceil(MAX_INTERVALS / _BUCKETS_PER_PAGE) + 2


class Bucket(Struct, array_like=True):
    waiting: float = 0.0
    """The seconds that jobs were queued."""

    users: dict[str, Work] = {}


class Sample(NamedTuple):
    """All that happened from one time to a later one, in seconds since 1970."""

    start: float
    end: float
    whole: Bucket

    def spread(self, interval: int) -> Iterator[tuple[int, Bucket]]:
        """Evenly, over those of its intervals that are still kept."""
        last = math.ceil(self.end / interval) - 1
        for number in range(max(int(self.start // interval), last - MAX_INTERVALS), last + 1):
            since, until = self._fraction(number * interval), self._fraction((number + 1) * interval)
            users = {name: _part(work, since, until) for name, work in self.whole.users.items()}
            yield number, Bucket(self.whole.waiting * (until - since), users)

    def _fraction(self, time: float) -> float:
        return min(1.0, max(0.0, (time - self.start) / (self.end - self.start)))


class _Page(Struct):
    interval: int
    number: int
    buckets: dict[int, Bucket] = {}

    @property
    def place(self) -> tuple[int, int]:
        return self.interval, self.number % _PAGES_PER_RING


class Chronicle:
    def __init__(self) -> None:
        self._pages: dict[tuple[int, int], _Page] = {}

    def add(self, sample: Sample, partition: int) -> list[Record]:
        """Returns what is to be stored."""
        changed: dict[tuple[int, int], _Page] = {}
        for interval in INTERVALS:
            for number, part in sample.spread(interval):
                page = self._page(interval, number // _BUCKETS_PER_PAGE)
                bucket = page.buckets.setdefault(number, Bucket())
                bucket.waiting += part.waiting
                for name, work in part.users.items():
                    bucket.users.setdefault(name, Work()).add(work)
                changed[page.place] = page
        return [
            Record(f"{RECORD_PREFIX}{partition}/{interval}/{slot}", encoded(page), live=True)
            for (interval, slot), page in changed.items()
        ]

    def since(self, interval: int, first: int) -> Iterator[tuple[int, Bucket]]:
        pages = (page for page in self._pages.values() if page.interval == interval)
        return ((number, bucket) for page in pages for number, bucket in page.buckets.items() if number >= first)

    def restore(self, record: Record) -> None:
        page = msgspec.json.decode(record.body, type=_Page)
        self._pages[page.place] = page

    def _page(self, interval: int, number: int) -> _Page:
        fresh = _Page(interval, number)
        if (page := self._pages.get(fresh.place)) is None or page.number != number:
            page = self._pages[fresh.place] = fresh
        return page


def _part(work: Work, since: float, until: float) -> Work:
    """Jobs stay whole, and the parts add up."""
    succeeded, failed = (round(jobs * until) - round(jobs * since) for jobs in (work.succeeded, work.failed))
    return Work(work.seconds * (until - since), work.cpu_seconds * (until - since), succeeded, failed)
