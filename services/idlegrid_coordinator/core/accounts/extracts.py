"""Adding up a ledger's sheets for one page of a report."""

import re
from collections import defaultdict
from itertools import groupby

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.accounts.ledger import SLOTS_PER_DAY, Payer, sheet_prefix
from idlegrid_model.accounts import Dimension
from idlegrid_model.ledgers import Amounts, Extract, Heading, LedgerPage

_LAST_DAY = 9_999_999


class _Sheet(Struct):
    """A `Sheet`, in a form that is quicker to add up."""

    payer: Payer
    day: int
    groups: dict[str, dict[int, tuple[float, ...]]]


_decode = msgspec.json.Decoder(_Sheet).decode


class Extraction:
    def __init__(self, partition: int, extract: Extract) -> None:
        self.rows: defaultdict[Heading, Amounts] = defaultdict(Amounts)
        self._names: dict[int, str] = {}
        self._extract = extract
        self._periods: dict[int, list[tuple[int, list[int]]]] = {}
        of_applications = extract.application is not None or Dimension.APPLICATION in extract.by
        stop = _LAST_DAY if extract.stop_slot is None else -(-extract.stop_slot // SLOTS_PER_DAY)
        self.first_key, self.stop_key = (
            sheet_prefix(partition, day, of_applications=of_applications)
            for day in (extract.first_slot // SLOTS_PER_DAY, stop)
        )

    @property
    def key_pattern(self) -> str | None:
        """By which the database can pass over others' sheets without reading them."""
        extract = self._extract
        user = extract.only_user
        if user is None and extract.application is None:
            return None
        return f"/{re.escape(user) if user else '[^/]+'}/{extract.application or '[0-9]+'}/[^/]+$"

    def add(self, body: bytes) -> None:
        sheet, extract = _decode(body), self._extract
        user, application, name = msgspec.structs.astuple(sheet.payer)
        for group in (group for group in sheet.groups if extract.includes(user, application, group)):
            for period, wanted in self._periods_of(sheet.day):
                if found := list(filter(None, map(sheet.groups[group].get, wanted))):
                    attempts, *others = map(sum, zip(*found, strict=True))
                    heading = extract.heading(period, user, application, group)
                    self.rows[heading].merge(Amounts(round(attempts), *others))
                    if heading.application and extract.reader in (None, user):
                        self._names[application] = name

    def page(self, next_cursor: str | None) -> LedgerPage:
        return LedgerPage(list(self.rows.items()), self._names, next_cursor)

    def _periods_of(self, day: int) -> list[tuple[int, list[int]]]:
        """Each with those of the day's slots that are in it, and are wanted."""
        if day not in self._periods:
            extract, first = self._extract, day * SLOTS_PER_DAY
            stop = first + SLOTS_PER_DAY if extract.stop_slot is None else min(first + SLOTS_PER_DAY, extract.stop_slot)
            periods = groupby(range(max(first, extract.first_slot), stop), extract.period_of)
            self._periods[day] = [(period, [slot - first for slot in slots]) for period, slots in periods]
        return self._periods[day]
