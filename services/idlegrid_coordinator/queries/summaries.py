"""The queries that sum up an application from its history. Each reads a bounded part of that, a little at a time."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from idlegrid_coordinator.core.state.changes import HistoryChunk
from idlegrid_coordinator.core.views import timelines
from idlegrid_coordinator.core.views.failures import FailureSurvey
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.figures import Failures, Timeline
from idlegrid_model.limits import MIB
from idlegrid_runtime.blocking import without_blocking

_MOST_BYTES = 16 * MIB
_MOST_CHUNKS = 25_000
_PAGES_AT_ONCE = 8


class _Allowance:
    def __init__(self) -> None:
        self._bytes = self._chunks = 0

    def spend(self, size: int) -> None:
        self._chunks += 1
        self._bytes += size

    @property
    def is_spent(self) -> bool:
        return self._bytes > _MOST_BYTES or self._chunks > _MOST_CHUNKS


async def failures(journal: Journal, application: int, survey: FailureSurvey) -> Failures:
    allowance = _Allowance()
    for start in range(0, len(survey.pages), _PAGES_AT_ONCE):
        pages = survey.pages[start : start + _PAGES_AT_ONCE]
        async with aclosing(journal.read_latest(application, setbacks_on=pages)) as latest:
            async for chunk in latest:
                allowance.spend(len(chunk.body))
                await without_blocking(len(chunk.body), partial(survey.add, chunk.page, bytes(chunk.body)))
                if allowance.is_spent:
                    return survey.conclude()
                if not survey.wants(pages):
                    break
                await asyncio.sleep(0)
        survey.exhaust(pages)
    return survey.conclude()


async def timeline(draft: timelines.Draft, latest: AsyncGenerator[HistoryChunk, None]) -> Timeline:
    allowance = _Allowance()
    async with aclosing(latest):
        async for chunk in latest:
            if chunk.page >= 0:
                draft.add(bytes(chunk.body))
            allowance.spend(len(chunk.body))
            draft.is_truncated |= allowance.is_spent
            if draft.is_truncated:
                break
            await asyncio.sleep(0)
    return draft.complete()
