"""Brings pinned files back to the number of copies that they should have, with their pins and owners.

Each warehouse answers for the files that it has pins for: it fetches those that it has lost, and offers its peers
those that they lack.
"""

import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import structlog

from idlegrid_model.errors import UnavailableError
from idlegrid_model.storage import Adopt, Survey, Surveyed
from idlegrid_runtime.store import Query
from idlegrid_warehouse import metrics
from idlegrid_warehouse.records.catalogue import Entry, Need
from idlegrid_warehouse.records.pins import Tally
from idlegrid_warehouse.replication.goals import Goal, plan_offers
from idlegrid_warehouse.replication.peers import Peers
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.upkeep.scrub import Scrubber
from idlegrid_warehouse.upkeep.stocktaking import Stocktaking

log = structlog.get_logger()

# Files that cannot be mended, however many, take no more than this share of the time.
_RETRY_SHARE = 0.1


class Mended(NamedTuple):
    vanished: bool
    """Whether a pinned file had vanished from here."""

    short: int


class Verdict(NamedTuple):
    """Of a repair that was ordered. The files' `need` cannot keep it: retries count every warehouse again."""

    order: str = ""
    without: str = ""
    short: int = 0


class Repairer:
    def __init__(self, stock: Stock, stocktaking: Stocktaking, peers: Peers) -> None:
        self._stock = stock
        self._catalogue = stock.catalogue
        self._stocktaking = stocktaking
        self._scrubber = Scrubber(stock, stocktaking)
        self._peers = peers
        self._name = stock.options.name
        self._retry_at = 0.0
        self._tried_with: set[str] = set()
        self._has_missed_a_file = False

    async def survey(self, hashes: list[str]) -> Surveyed:
        async with self._stock.holding(hashes) as (good, pending):
            pass
        tallies = await self._stock.pins.tallies(list(good)) if good else {}
        copies = {sha256: _digest(entry, tallies.get(sha256)) for sha256, entry in good.items()}
        return Surveyed(self._stocktaking.generation, copies, list(pending))

    async def order(self, without: str) -> None:
        """Through the catalogue, so that it survives a restart, and every process of the warehouse can report it."""
        await self._catalogue.write_note("repair ordered", [secrets.token_hex(8), without])
        self._stock.needs_repair.set()

    async def open_order(self) -> list[str] | None:
        order: list[str] | None = await self._catalogue.note("repair ordered")
        return order if order and order[0] != (await self.verdict()).order else None

    async def verdict(self) -> Verdict:
        return Verdict(*await self._catalogue.note("repair done", []))

    async def work(self) -> None:
        await self._stocktaking.settle()
        generations = self._peers.generations() | {self._name: self._stocktaking.generation}
        if order := await self.open_order():
            await self._carry_out(*order)
        elif generations != await self._catalogue.note("surveyed"):
            async for page in self._every_page():
                await self._mend(page)
            await self._catalogue.write_note("surveyed", generations)
        await self._mend_urgent()
        if self._has_missed_a_file:
            # Where one file has vanished, more may have.
            await self._catalogue.write_note("surveyed", None)
            self._has_missed_a_file = False
        metrics.SHORT.set(await self._catalogue.count("short"))
        metrics.LOST.set(await self._catalogue.count("lost"))

    async def _carry_out(self, order: str, without: str) -> None:
        async for page in self._every_page():
            await self._scrubber.check(page, None)
        short = sum([(await self._mend(page, without)).short async for page in self._every_page()])
        await self._catalogue.write_note("repair done", Verdict(order, without, short))

    async def _every_page(self) -> AsyncIterator[list[Entry]]:
        """A pass may take hours, so what is urgent is done between its pages."""
        async for page in self._catalogue.pages({}):
            yield page
            await self._mend_urgent()

    async def _mend_urgent(self) -> None:
        self._has_missed_a_file |= await self._mend_all({"need": "look"})
        await self._retry_if_due()

    async def _retry_if_due(self) -> None:
        began, sound = time.monotonic(), self._peers.sound()
        untried, self._tried_with = sound - self._tried_with, sound
        if began > self._retry_at or untried:
            await self._mend_all({"need": "lost"})
            await self._mend_all({"need": "short"})
            self._retry_at = began + (time.monotonic() - began) / _RETRY_SHARE

    async def _mend_all(self, query: Query) -> bool:
        """Returns whether a pinned file had vanished from here."""
        vanished = False
        async for page in self._catalogue.pages(query):
            vanished |= (await self._mend(page)).vanished
        return vanished

    async def _mend(self, page: list[Entry], without: str = "") -> Mended:
        goal = Goal(self._name, frozenset({self._name, *self._peers.expected()} - {without}))
        entries = {entry.sha256: entry for entry in page}
        tallies = await self._stock.pins.tallies(list(entries))
        surveys = await self._survey_all(list(tallies)) if tallies else {}
        holders = {sha256: {name for name in surveys if sha256 in surveys[name]} for sha256 in tallies}
        vanished = any(self._name not in holders[sha256] and not entries[sha256].rotten for sha256 in tallies)
        offered: defaultdict[str, set[str]] = defaultdict(set)
        while offers := plan_offers(goal, tallies, surveys, holders, offered):
            for name, sources in offers.items():
                taken = await self._offer(name, sources, entries)
                for sha256 in sources:
                    offered[sha256].add(name)
                    if sha256 in taken:
                        holders[sha256].add(name)
                    elif holders[sha256] != {name}:
                        # A copy without its pins could be collected.
                        holders[sha256].discard(name)
        needs = {sha256: goal.need(tally, holders[sha256]) for sha256, tally in tallies.items()}
        await self._record(page, needs)
        return Mended(vanished, short=list(needs.values()).count("short"))

    async def _survey_all(self, hashes: list[str]) -> dict[str, dict[str, str]]:
        """Each warehouse's good copies, once it has finished checking those that had changed."""
        while True:
            answers = await self._peers.contacts.ask_each(dict.fromkeys(self._peers.sound(), Survey(hashes)))
            # One that is silent has not been tried, and its timeouts must not put off the next try.
            self._tried_with &= answers.keys()
            answers[self._name] = await self.survey(hashes)
            if not any(answer.pending for answer in answers.values()):
                return {name: answer.copies for name, answer in answers.items()}

    async def _offer(self, name: str, sources: dict[str, str], entries: Mapping[str, Entry]) -> set[str]:
        """Returns the files that the warehouse has taken, with all their pins."""
        offered, refused = set(), set()
        try:
            async for pins in self._stock.pins.live(list(sources)):
                hashes = {pin.sha256 for pin in pins}
                owners = {sha256: entries[sha256].owners for sha256 in hashes}
                refused |= await self._insist(name, Adopt({sha256: sources[sha256] for sha256 in hashes}, owners, pins))
                offered |= hashes
        except UnavailableError as error:
            log.warning("copies were not made", warehouse=name, cause=str(error))
            self._tried_with.discard(name)
            return set()
        return offered - refused

    async def _insist(self, name: str, adopt: Adopt) -> set[str]:
        """Asks until the copies have been made. Returns those that could not be."""
        refused: set[str] = set()
        while adopt.sources:
            answer = await self._peers.contacts.ask(name, adopt)
            for release in answer.released:
                await self._stock.pins.release(release)
            if answer.holdings.refusal:
                log.warning("copies were not made", warehouse=name, cause=answer.holdings.refusal)
            refused.update(answer.holdings.missing)
            sources = {sha256: adopt.sources[sha256] for sha256 in answer.holdings.pending}
            adopt = Adopt(sources, adopt.owners, [pin for pin in adopt.pins if pin.sha256 in sources])
        return refused

    async def _record(self, page: list[Entry], needs: Mapping[str, Need | None]) -> None:
        changes = defaultdict(list)
        for entry in page:
            if (need := needs.get(entry.sha256)) != entry.need:
                changes[need].append(entry.sha256)
        for need, hashes in changes.items():
            await self._catalogue.change(hashes, need=need)
        if lost := changes.get("lost"):
            log.error("no warehouse that answers has a good copy", files=lost)


def _digest(entry: Entry, tally: Tally | None) -> str:
    return hashlib.blake2b(ascii((sorted(entry.owners), tally)).encode(), digest_size=8).hexdigest()
