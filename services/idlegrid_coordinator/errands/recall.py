"""Carries out a search: finds earlier results in the history, and has their files pinned for the jobs that want them.

Results are kept nowhere else, so whatever deletes a job's history leaves nothing of it to reuse.
"""

import asyncio
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

import msgspec

from idlegrid_coordinator.core.cache import fingerprints
from idlegrid_coordinator.core.cache.reuse import Hit, Recalled
from idlegrid_coordinator.core.cache.searches import Search, Sought
from idlegrid_coordinator.core.jobs import pins
from idlegrid_coordinator.core.state.history import decode_attempts
from idlegrid_coordinator.core.stored.forms import Summary, summary_key
from idlegrid_coordinator.errands.pinning import Pinning
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.spec import REFRESH
from idlegrid_model.timing import TICK

# A warehouse that restarts must not make jobs run again, nor one that has died hold them up for ever.
_PIN_TRIES = 6
_PAUSE_SECONDS = TICK

_MOST_BYTES = 4 * BATCH_BYTES


async def recall(journal: Journal, pinning: Pinning, search: Search) -> Recalled:
    archive = _Archive(journal)
    causes = {each.job: "a fresh run was asked for" for each in search.jobs if each.step.spec.cache == REFRESH}
    jobs = [each for each in search.jobs if each.job not in causes]
    same = await archive.newest((each.fingerprint.key for each in jobs), _MOST_BYTES)
    hits = {each.job: hit for each in jobs if (hit := same.get(each.fingerprint.key))}
    causes |= await _explain(archive, [each for each in jobs if same.get(each.fingerprint.key, True) is None])
    causes |= await _pin(pinning, [each for each in jobs if each.job in hits], hits)
    return Recalled(search.id, {job: hit for job, hit in hits.items() if job not in causes}, causes)


class _Archive:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._summaries: dict[int, Summary | None] = {}
        self.deleted: set[str] = set()
        """The labels that a job had which has been deleted."""

    async def newest(self, labels: Iterable[str], room: float = float("inf")) -> dict[str, Hit | None]:
        """Once results of so many bytes are found, it leaves out the other labels."""
        wanted = set(labels)
        found: dict[str, Hit | None] = {}
        async for chunk in self._journal.read_labelled(wanted):
            if (summary := await self._summary(chunk.application)) is None:
                continue
            for past in reversed(decode_attempts(chunk.body)):
                if past.fingerprint and not any(first <= past.job < stop for first, stop in summary.deleted):
                    for label in wanted.intersection(past.fingerprint.labels):
                        found[label] = Hit(chunk.application, past)
                        wanted.remove(label)
                        room -= past.attempt.approximate_bytes()
            self.deleted |= wanted.intersection(chunk.labels)
            if room < 0:
                return found
        return found | dict.fromkeys(wanted)

    async def common_parts(self, label: str) -> fingerprints.Parts | None:
        async for chunk in self._journal.read_labelled({label}):
            return msgspec.json.decode(chunk.body, type=fingerprints.Parts)
        return None

    async def _summary(self, application: int) -> Summary | None:
        """It tells of a deletion at once, while the history is erased only later."""
        if application not in self._summaries:
            records = await self._journal.read_records([summary_key(application)])
            self._summaries[application] = msgspec.json.decode(records[0].body, type=Summary) if records else None
        return self._summaries[application]


async def _explain(archive: _Archive, jobs: list[Sought]) -> dict[int, str]:
    """Against the last success of the same step and item."""
    last = await archive.newest(each.fingerprint.item for each in jobs)
    causes = {}
    shared: dict[tuple[str, str], list[str]] = {}
    for each in jobs:
        now, hit = each.fingerprint, last[each.fingerprint.item]
        if now.key in archive.deleted or (hit is None and now.item in archive.deleted):
            causes[each.job] = "its earlier result was deleted"
        elif hit is None or (before := hit.past.fingerprint) is None:
            causes[each.job] = "it has no earlier result"
        elif before.key != now.key:
            if (pair := (before.common, now.common)) not in shared:
                parts = None if before.common == now.common else await archive.common_parts(before.common)
                shared[pair] = fingerprints.changes(parts, each.fingerprinter.common) if parts else []
            causes[each.job] = fingerprints.describe(fingerprints.changes(before.own, now.own), shared[pair])
    return causes


async def _pin(pinning: Pinning, jobs: list[Sought], hits: dict[int, Hit]) -> dict[int, str]:
    """Returns why the jobs whose files are not safe have to run."""
    claims: list[pins.Claim] = []
    for step, own in groupby(jobs, attrgetter("step")):
        claims += pins.claims_of_results(step, ((each.job, hits[each.job].past.attempt) for each in own))
    causes: dict[int | None, str] = {}
    for tried in range(_PIN_TRIES):
        if not claims:
            break
        if tried:
            await asyncio.sleep(_PAUSE_SECONDS)
        missing, unsure = await pinning.try_all(claims)
        causes |= {claim.job: "its earlier outputs are gone" for claim in claims if claim.sha256 in missing}
        claims = [claim for claim in claims if claim.sha256 in unsure and claim.job not in causes]
    causes |= {claim.job: "the warehouse with its earlier outputs does not answer" for claim in claims}
    return {each.job: causes[each.job] for each in jobs if each.job in causes}
