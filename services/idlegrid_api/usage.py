"""A usage report, put together from the partitions' ledgers and the charges for reservations."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from idlegrid_model.accounts import (
    MAX_USAGE_ROWS,
    NO_GROUP,
    PERIODS,
    UsageQuery,
    UsageReport,
    UsageRow,
    UsageTotal,
    parse_dimensions,
)
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.hours import check_time_zone
from idlegrid_model.ids import parse_application_id
from idlegrid_model.ledgers import SLOT_SECONDS, Amounts, Extract, Heading, LedgerPage, spread
from idlegrid_model.names import check_group_name, check_user_name
from idlegrid_model.reservations import Charge
from idlegrid_model.tokens import Caller, Role

_LAST_SLOT = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp()) // SLOT_SECONDS


def extract_for(caller: Caller, query: UsageQuery) -> Extract:
    if query.since and query.until and query.until <= query.since:
        raise InvalidError("until must be later than since")
    user = None if query.user is None else check_user_name(query.user)
    if user is not None and not (caller.may_manage(user) or caller.administers):
        raise ForbiddenError(f"only an administrator may see the usage of {user}")
    return Extract(
        by=parse_dimensions(query.by),
        time_zone=check_time_zone(query.time_zone),
        first_slot=math.floor(_in_slots(query.since)) if query.since else 0,
        stop_slot=math.ceil(_in_slots(query.until)) if query.until else None,
        user=user,
        application=None if query.application is None else parse_application_id(query.application),
        group=None if query.group is None else "" if query.group == NO_GROUP else check_group_name(query.group),
        reader=None if caller.role is Role.ADMIN else caller.user,
        administered=caller.administers,
    )


class Tabulation:
    def __init__(self, extract: Extract) -> None:
        self.extract = extract
        self.since = _time_of(extract.first_slot) if extract.first_slot else None
        self.until = None if extract.stop_slot is None else _time_of(extract.stop_slot)
        self._rows: defaultdict[Heading, tuple[Amounts, Amounts]] = defaultdict(lambda: (Amounts(), Amounts()))
        """Of attempts, and of reservations."""

        self._names: dict[int, str] = {}

    def add_page(self, page: LedgerPage) -> None:
        for heading, amounts in page.rows:
            self._rows[heading][0].merge(amounts)
        self._names |= page.names
        self._check_size()

    def add_reservation(self, charge: Charge) -> None:
        extract, application = self.extract, charge.application or 0
        start, end = charge.start.timestamp(), charge.end.timestamp()
        periods: defaultdict[int, float] = defaultdict(float)
        for slot, part in spread(start, end) if extract.period else [(0, 1.0)]:
            periods[extract.period_of(slot)] += part
        for group, of_time, of_cost in charge.groups or ((None, 1.0, 1.0),):
            if extract.includes(charge.owner, application, group or ""):
                whole = Amounts(cpu_seconds=charge.cpus * (end - start) * of_time, cost=charge.cost * of_cost)
                for period, part in periods.items():
                    self._rows[extract.heading(period, charge.owner, application, group or "")][1].add(whole, part)
        self._check_size()

    def report(self, limit: int | None) -> UsageReport:
        by = self.extract.by
        figures = {heading: _figures(*amounts) for heading, amounts in self._rows.items()} if by else {}
        # An estimate that was taken back leaves nothing.
        headings = [heading for heading, each in figures.items() if _is_anything(each)]
        kept = sorted(headings, key=lambda each: (-figures[each]["cost"], -figures[each]["cpu_seconds"], each))[:limit]
        order = ["period" if each in PERIODS else each.value for each in by]
        kept.sort(key=lambda heading: ([getattr(heading, name) for name in order], heading))
        attempts, reservations = (_total(each[kind] for each in self._rows.values()) for kind in (0, 1))
        return UsageReport(
            by=by,
            since=self.since,
            until=self.until,
            time_zone=self.extract.time_zone,
            rows=[self._row(heading, figures[heading]) for heading in kept],
            omitted_rows=len(headings) - len(kept),
            total=UsageTotal(**_figures(attempts, reservations)),
        )

    def __len__(self) -> int:
        return len(self._rows)

    def _row(self, heading: Heading, figures: dict[str, Any]) -> UsageRow:
        zone = ZoneInfo(self.extract.time_zone)
        return UsageRow(
            period=datetime.fromtimestamp(heading.period, zone) if self.extract.period else None,
            user=heading.user or None,
            application=str(heading.application) if heading.application else None,
            name=self._names.get(heading.application),
            group=heading.group or None,
            **figures,
        )

    def _check_size(self) -> None:
        if len(self) > MAX_USAGE_ROWS:
            raise InvalidError(
                f"the report would have more than {MAX_USAGE_ROWS:,} rows; "
                "give a shorter time, a longer period, or one user or group"
            )


def _figures(attempts: Amounts, reservations: Amounts) -> dict[str, Any]:
    return {
        "attempts": attempts.attempts,
        "cpu_seconds": _rounded(attempts.cpu_seconds, 6),
        "measured_cpu_seconds": _rounded(attempts.measured_cpu_seconds, 6),
        "memory_byte_seconds": _rounded(attempts.memory_byte_seconds, 0),
        "gpu_seconds": _rounded(attempts.gpu_seconds, 6),
        "attempt_cost": _rounded(attempts.cost, 9),
        "reserved_cpu_seconds": _rounded(reservations.cpu_seconds, 6),
        "reservation_cost": _rounded(reservations.cost, 9),
        "cost": _rounded(attempts.cost + reservations.cost, 9),
    }


def _is_anything(figures: dict[str, Any]) -> bool:
    return any(figures[name] for name in ("attempts", "cpu_seconds", "reserved_cpu_seconds", "cost"))


def _rounded(amount: float, digits: int) -> float:
    return max(0.0, round(amount, digits))


def _total(parts: Iterable[Amounts]) -> Amounts:
    total = Amounts()
    for part in parts:
        total.merge(part)
    return total


def _in_slots(time: datetime) -> float:
    return min(max(time.timestamp() / SLOT_SECONDS, 0), _LAST_SLOT)


def _time_of(slot: int) -> datetime:
    return datetime.fromtimestamp(slot * SLOT_SECONDS, UTC)
