"""What the worker holds, and the news of it that the grid has not acknowledged."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from idlegrid_model.files import listing_bytes
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.protocol import Ended, Holding, Progress, Report, Standing, Started
from idlegrid_worker.jobs import AttemptKey

MAX_REPORT_JOBS = 1000
FIRST_RESEND = 5.0
SLOWEST_RESEND = 30.0


class News(NamedTuple):
    """A start, an end, or with neither, a return."""

    key: AttemptKey
    at: float = 0.0
    started: bool = False
    ended: Ended | None = None
    standing: Standing | None = None


@dataclass(slots=True, eq=False)
class _Parcel:
    """News that went out together, under each of these report numbers in turn."""

    news: list[News]
    numbers: list[int] = field(default_factory=list)
    due: float = -math.inf
    patience: float = FIRST_RESEND


class Outbox:
    def __init__(self) -> None:
        self._held: dict[AttemptKey, News | None] = {}
        self._unsent: dict[AttemptKey, News] = {}
        self._parcels: dict[_Parcel, None] = {}
        self._by_number: dict[int, _Parcel] = {}
        self._number = 0
        self.next_resend = math.inf

    def __len__(self) -> int:
        return len(self._held)

    def __contains__(self, key: AttemptKey) -> bool:
        return key in self._held

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def hold(self, key: AttemptKey) -> None:
        self._held[key] = None

    def tell(self, news: News) -> None:
        """Replaces any earlier news of the same attempt."""
        self._held[news.key] = self._unsent[news.key] = news

    def let_go(self, key: AttemptKey) -> None:
        """With whatever news of it has not been acknowledged."""
        self._held.pop(key, None)
        self._unsent.pop(key, None)

    def holdings(self) -> list[Holding]:
        holdings: dict[AssignmentId, Holding] = {}
        for key in self._held:
            if key.assignment not in holdings:
                holdings[key.assignment] = Holding(key.assignment, key.application, [])
            holdings[key.assignment].attempts.append((key.job, key.attempt))
        return list(holdings.values())

    def new_reports(self, now: float) -> list[Report]:
        by_partition: dict[int, list[News]] = {}
        for news in self._unsent.values():
            by_partition.setdefault(news.key.assignment.partition, []).append(news)
        self._unsent = {}
        return [self._send(_Parcel(part), now) for news in by_partition.values() for part in _bounded(news)]

    def repeated_reports(self, now: float) -> list[Report]:
        if now < self.next_resend:
            return []
        reports = []
        for parcel in [parcel for parcel in self._parcels if parcel.due <= now]:
            parcel.news = self._still_current(parcel)
            parcel.patience = min(2 * parcel.patience, SLOWEST_RESEND)
            if parcel.news:
                reports.append(self._send(parcel, now))
            else:
                self._drop(parcel)
        self._find_next_resend()
        return reports

    def repeat_everything(self) -> None:
        """After a reconnect, when any report may have been lost."""
        for parcel in self._parcels:
            parcel.due, parcel.patience = -math.inf, FIRST_RESEND / 2
        self._find_next_resend()

    def acknowledge(self, number: int) -> list[AttemptKey]:
        """Returns the attempts that the worker no longer holds."""
        parcel = self._by_number.get(number)
        if parcel is None:
            return []
        self._drop(parcel)
        self._find_next_resend()
        settled = [news.key for news in self._still_current(parcel) if not news.started]
        for key in settled:
            del self._held[key]
        return settled

    def _still_current(self, parcel: _Parcel) -> list[News]:
        return [news for news in parcel.news if self._held.get(news.key) is news]

    def _send(self, parcel: _Parcel, now: float) -> Report:
        self._number += 1
        parcel.numbers.append(self._number)
        parcel.due = now + parcel.patience
        self._parcels[parcel] = None
        self._by_number[self._number] = parcel
        self.next_resend = min(self.next_resend, parcel.due)
        partition = parcel.news[0].key.assignment.partition
        return Report(number=self._number, partition=partition, progress=_progress(parcel.news, now))

    def _drop(self, parcel: _Parcel) -> None:
        del self._parcels[parcel]
        for number in parcel.numbers:
            del self._by_number[number]

    def _find_next_resend(self) -> None:
        self.next_resend = min((parcel.due for parcel in self._parcels), default=math.inf)


def _progress(all_news: list[News], now: float) -> list[Progress]:
    by_assignment: dict[AssignmentId, Progress] = {}
    for key, at, started, ended, standing in all_news:
        if (progress := by_assignment.get(key.assignment)) is None:
            progress = by_assignment[key.assignment] = Progress(assignment=key.assignment, application=key.application)
        ago = round(max(0.0, now - at), 4)
        if started:
            progress.started.append(Started(key.job, key.attempt, ago, standing))
        elif ended is not None:
            ended.ago = ago
            progress.ended.append(ended)
        else:
            progress.returned.append(key.job)
    return list(by_assignment.values())


def _bounded(all_news: list[News]) -> Iterator[list[News]]:
    part: list[News] = []
    total = 0
    for news in all_news:
        saved = news.standing and news.standing.checkpoint
        size = news.ended.approximate_bytes() if news.ended else 30 + (listing_bytes(saved.files) if saved else 0)
        if part and (len(part) == MAX_REPORT_JOBS or total + size > BATCH_BYTES):
            yield part
            part, total = [], 0
        part.append(news)
        total += size
    yield part
