"""A partition's ledger: what its users' attempts have used and cost, by application, group and quarter of an hour.

Charges are added up in the *daybook*, one small record that is stored with the attempts. Now and then that is *posted*
to *sheets*, each of one day: one for the user, and one for the application. A sheet is never read back in order to be
changed. Once it has left memory, further charges for its day go on a new one, and reports add them up.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.accounts.charges import Charge
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_model.ledgers import SLOT_SECONDS, Amounts, spread

RECORD_PREFIX = "daybook/"
SLOTS_PER_DAY = 86400 // SLOT_SECONDS

# The daybook is written whole, with each attempt that ends.
_MOST_UNPOSTED_LINES = 8
_MOST_OPEN_SHEETS = 500
_SHEET_OPEN_SECONDS = 6 * 3600


class Payer(Struct, array_like=True, frozen=True, gc=False):
    user: str
    application: int = 0
    name: str = ""


class Sheet(Struct):
    payer: Payer
    day: int
    groups: dict[str, dict[int, Amounts]] = {}
    """By the slot in the day. The workers in no group are under the empty name."""


class _OpenSheet(NamedTuple):
    key: str
    sheet: Sheet
    used: float


_Line = tuple[Payer, str, int]


def sheet_prefix(partition: int, day: int, *, of_applications: bool) -> str:
    """Keys sort by day."""
    return f"ledger/{partition}/{'applications' if of_applications else 'users'}/{day:07d}/"


class Ledger:
    def __init__(self, partition: int, epoch: int) -> None:
        self.is_to_be_posted = False
        self._partition = partition
        self._epoch = epoch
        self._daybook: dict[_Line, Amounts] = {}
        self._has_changed = False
        self._sheets: OrderedDict[tuple[Payer, int], _OpenSheet] = OrderedDict()
        self._sheets_begun = 0

    def enter(self, payer: Payer, charge: Charge, sign: int = 1) -> None:
        """With a sign of -1, it takes back the same charge."""
        slot = int(charge.start // SLOT_SECONDS)
        if sign == 1 and charge.end <= (slot + 1) * SLOT_SECONDS:
            self._line(payer, charge.group, slot).merge(charge.amounts)
            return
        for slot, part in spread(charge.start, charge.end):
            line = self._line(payer, charge.group, slot)
            line.add(charge.amounts, sign * part)
        line.attempts += sign * charge.amounts.attempts

    def take_records(self, now: float, *, posts: bool) -> list[Record]:
        is_due = posts or self.is_to_be_posted or len(self._daybook) > _MOST_UNPOSTED_LINES
        self.is_to_be_posted = False
        records = list(self._post(now)) if is_due else []
        if self._has_changed:
            self._has_changed = False
            records.append(Record(f"{RECORD_PREFIX}{self._partition}", encoded(list(self._daybook.items())), live=True))
        return records

    def restore(self, record: Record) -> None:
        self._daybook = dict(msgspec.json.decode(record.body, type=list[tuple[_Line, Amounts]]))

    def _line(self, payer: Payer, group: str | None, slot: int) -> Amounts:
        self._has_changed = True
        key = (payer, group or "", slot)
        return self._daybook.get(key) or self._daybook.setdefault(key, Amounts())

    def _post(self, now: float) -> Iterator[Record]:
        changed: dict[str, Sheet] = {}
        for (payer, group, slot), amounts in self._daybook.items():
            day, in_day = divmod(slot, SLOTS_PER_DAY)
            for whose in (payer, Payer(payer.user)):
                key, sheet, _ = self._open(whose, day, now)
                sheet.groups.setdefault(group, {}).setdefault(in_day, Amounts()).merge(amounts)
                changed[key] = sheet
        self._has_changed |= bool(self._daybook)
        self._daybook = {}
        self._close_sheets(now)
        return (Record(key, encoded(sheet)) for key, sheet in changed.items())

    def _open(self, payer: Payer, day: int, now: float) -> _OpenSheet:
        if (known := self._sheets.pop((payer, day), None)) is None:
            self._sheets_begun += 1
            prefix = sheet_prefix(self._partition, day, of_applications=bool(payer.application))
            key = f"{prefix}{payer.user}/{payer.application}/{self._epoch}.{self._sheets_begun}"
            known = _OpenSheet(key, Sheet(payer, day), now)
        opened = self._sheets[payer, day] = _OpenSheet(known.key, known.sheet, now)
        return opened

    def _close_sheets(self, now: float) -> None:
        sheets = self._sheets
        while sheets and (
            len(sheets) > _MOST_OPEN_SHEETS or now - next(iter(sheets.values())).used > _SHEET_OPEN_SECONDS
        ):
            sheets.popitem(last=False)
