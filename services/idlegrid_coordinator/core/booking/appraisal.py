"""The price of a request; or why it is declined, and the nearest times at which it would not be."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import msgspec

from idlegrid_coordinator.core.booking.entries import (
    PRICE_DIGITS,
    Asked,
    Entry,
    Quote,
    in_words,
    latest_start,
    second_after,
    second_before,
)
from idlegrid_coordinator.core.booking.supply import Supply
from idlegrid_coordinator.core.booking.timetable import (
    Situation,
    Stretch,
    absentees,
    affordable,
    allot,
    coarsened,
    stretches,
)
from idlegrid_model.booking import Need
from idlegrid_model.limits import MAX_MESSAGE_BYTES
from idlegrid_model.policies import UserPolicy
from idlegrid_model.prices import HOUR, format_cost
from idlegrid_model.reservations import (
    DAY,
    DEFAULT_SHARE,
    FURTHEST_AHEAD,
    MOST_CPUS,
    MOST_OFFERS,
    MOST_UNENDED,
    Alternative,
    Cause,
    Declined,
)
from idlegrid_model.words import count, listing, suggestion

# An earlier time is named only if there is time to ask for it.
_TIME_TO_ASK = timedelta(seconds=10)
_EMPTY = Situation(frozenset(), frozenset())

# The whole book goes to the scheduler in one message, and twice in the question for a census.
_MOST_BYTES = MAX_MESSAGE_BYTES // 3
_MOST_BYTES_OF_A_USER = _MOST_BYTES // 12
_BYTES_AN_ENTRY = 150


class _Room(NamedTuple):
    """What there is for the request in one situation."""

    free: dict[int, int]
    """No more than was asked for, by the pool whose price it has."""

    share: int
    own: int
    """What its owner has already."""

    @property
    def cpus(self) -> int:
        return max(0, min(sum(self.free.values()), self.share - self.own))


def appraise(asked: Asked, entries: Sequence[Entry], supply: Supply, now: datetime, *, offer: bool) -> Quote | Declined:
    """`entries` are all that hold capacity."""
    own = [entry for entry in entries if entry.owner == asked.need.owner]
    if offer and sum(entry.expires is not None for entry in own) >= MOST_OFFERS:
        return declined(asked, "too-many", f"you have {MOST_OFFERS} open offers; confirm or cancel some, or wait")
    if len(own) >= MOST_UNENDED:
        return declined(asked, "too-many", f"you have {MOST_UNENDED} reservations that have not ended, the most")
    if _bytes_of([asked, *(entry.asked for entry in own)]) > _MOST_BYTES_OF_A_USER:
        return declined(asked, "too-many", "the requirements of your reservations are too long in all; shorten them")
    if _bytes_of([asked, *(entry.asked for entry in entries)]) > _MOST_BYTES:
        return declined(asked, "too-many", "the grid has as many reservations as it can keep; try when some have ended")
    if asked.need in supply.too_costly:
        return declined(asked, "invalid", "the requirements take too long to evaluate; make them simpler")
    return _Appraisal(asked, entries, supply, now).outcome()


def declined(
    asked: Asked, reason: Cause, message: str, most_cpus: int = 0, alternatives: Iterable[Alternative] = ()
) -> Declined:
    return Declined(
        cpus=asked.cpus,
        start=asked.start,
        end=asked.end,
        reason=reason,
        message=message,
        most_cpus=most_cpus,
        alternatives=list(alternatives),
    )


def share_of(policy: UserPolicy, cpus: int) -> int:
    """How many of so many CPUs the user may have reserved."""
    limit = DEFAULT_SHARE if policy.max_reserved == "default" else policy.max_reserved
    if not isinstance(limit, str):
        return MOST_CPUS if limit is None else limit
    part = Fraction(limit.removesuffix("%")) / 100
    return max(1, int(part * cpus)) if part else 0


def _bytes_of(requests: list[Asked]) -> int:
    return len(msgspec.json.encode([asked.need for asked in requests])) + _BYTES_AN_ENTRY * len(requests)


class _Appraisal:
    def __init__(self, asked: Asked, entries: Sequence[Entry], supply: Supply, now: datetime) -> None:
        self._asked, self._entries, self._supply, self._now = asked, entries, supply, now
        self._rooms: dict[Situation, _Room] = {}

    def outcome(self) -> Quote | Declined:
        asked, within = self._asked, self._during(self._asked)
        tightest = min(within, key=lambda stretch: self._room(stretch.situation).cpus)
        most = self._room(tightest.situation).cpus
        if most == asked.cpus and self._is_affordable(quote := self._quote(within)):
            return quote
        if most == asked.cpus:
            return declined(
                asked, "price", f"it would cost {format_cost(quote.price)}, more than the most that was named", most
            )
        if self._room(_EMPTY).cpus < asked.cpus:
            reason, cause = self._obstacles(_EMPTY, tightest)
            return declined(asked, reason, f"no time is possible: {cause}{self._unknown_groups()}", most)
        reason, cause = self._obstacles(tightest.situation, tightest)
        alternatives = self._alternatives()
        message = f"at {in_words(tightest.start)}, {cause}{self._offers_in(tightest)}"
        if not alternatives:
            at_price = "" if asked.max_price is None else ", or the nearest cost too much"
            message += f"; no other time in the next {FURTHEST_AHEAD // DAY} days has room for so long{at_price}"
        return declined(asked, reason, message, most, alternatives)

    def _during(self, asked: Asked) -> list[Stretch]:
        return coarsened(self._supply, list(stretches(self._entries, self._supply, asked.start, asked.end)))

    def _room(self, situation: Situation) -> _Room:
        if situation not in self._rooms:
            owner, supply = self._asked.need.owner, self._supply
            share = share_of(
                supply.rules.users.get(owner) or UserPolicy(), supply.cpus_for(Need(owner), situation.closed)
            )
            own = sum(cpus for need, cpus in situation.promised if need.owner == owner)
            self._rooms[situation] = _Room(self._free(situation), share, own)
        return self._rooms[situation]

    def _free(self, situation: Situation) -> dict[int, int]:
        """If another must move to dearer workers, the request pays for the dearest of its own up to those."""
        need, supply = self._asked.need, self._supply
        own = [pool for pool in supply.pools_of[need] if supply.pools[pool].schedule not in situation.closed]
        free: defaultdict[int, int] = defaultdict(int)
        for filled, cpus in allot(supply, situation)[0].take(supply.kind_of[need], self._asked.cpus).items():
            free[max((pool for pool in own if pool <= filled), default=own[0])] += cpus
        return free

    def _quote(self, within: list[Stretch]) -> Quote:
        hours: defaultdict[str | None, float] = defaultdict(float)
        for stretch in within:
            for pool, cpus in self._room(stretch.situation).free.items():
                hours[self._supply.pools[pool].group] += cpus * (stretch.end - stretch.start).total_seconds() / HOUR
        costs = {group: time * self._supply.rules.prices_of(group).cpu for group, time in hours.items()}
        price, total = sum(costs.values()), sum(hours.values())
        parts = ((group, time / total, costs[group] / price if price else 0.0) for group, time in hours.items())
        return Quote(round(price, PRICE_DIGITS), tuple(parts))

    def _is_affordable(self, quote: Quote) -> bool:
        return self._asked.max_price is None or quote.price <= self._asked.max_price

    def _obstacles(self, situation: Situation, tightest: Stretch) -> tuple[Cause, str]:
        """With what would stop a smaller request, if that is something else."""
        reason, cause = self._obstacle(situation, self._asked.cpus)
        most = self._room(tightest.situation).cpus
        _, narrower = self._obstacle(tightest.situation, most + 1)
        return reason, f"{cause}, and {narrower}" if most and narrower != cause else cause

    def _unknown_groups(self) -> str:
        known = {pool.group for pool in self._supply.pools if pool.group} | self._supply.rules.groups.keys()
        hints = (suggestion(group, sorted(known)) for group in self._asked.groups or () if group and group not in known)
        return next(filter(None, hints), "")

    def _obstacle(self, situation: Situation, cpus: int) -> tuple[Cause, str]:
        asked, supply, room = self._asked, self._supply, self._room(situation)
        matching, others = supply.cpus_for(asked.need), absentees(supply, asked.need)
        if not matching:
            hint = "; `idlegrid workers --constraint EXPR` tries an expression" * bool(
                asked.requirements and not others
            )
            return "no-workers", f"no worker {_matching(asked, 's')}{others}{hint}"
        if matching < cpus:
            return "capacity", f"the workers that {_matching(asked, '')} have {count(matching, 'CPU')}{others}"
        if (open_cpus := supply.cpus_for(asked.need, situation.closed)) < cpus:
            pools = (supply.pools[pool] for pool in supply.pools_of[asked.need])
            groups = listing(sorted({str(pool.group) for pool in pools if pool.schedule in situation.closed}))
            return "hours", f"the hours of the group {groups} leave {count(open_cpus, 'CPU')}"
        if (free := sum(room.free.values())) < cpus and free <= room.share - room.own:
            return "booked", f"other reservations leave {count(free, 'CPU')}"
        has = f", and you have {room.own:,} already" if room.own else ""
        remedy = f"an administrator can raise it with `idlegrid user set {asked.need.owner} --max-reserved`"
        return "share", f"your share of the grid is {count(room.share, 'reserved CPU')} at once{has} ({remedy})"

    def _offers_in(self, stretch: Stretch) -> str:
        there = (entry for entry in self._entries if entry.asked.start <= stretch.start < entry.asked.end)
        last = max((entry.expires for entry in there if entry.expires), default=None)
        seconds = last and int((last - self._now).total_seconds()) + 1
        return f" (counting offers that lapse within {seconds}s unless they are confirmed)" if seconds else ""

    def _alternatives(self) -> list[Alternative]:
        found = []
        for start in filter(None, (self._earlier(), self._later())):
            moved = self._asked.moved_to(start)
            within = self._during(moved)
            has_room = all(self._room(stretch.situation).cpus == moved.cpus for stretch in within)
            if has_room and self._is_affordable(quote := self._quote(within)):
                found.append(Alternative(moved.start, moved.end, quote.price))
        return found

    def _later(self) -> datetime | None:
        asked, latest = self._asked, latest_start(self._now)
        start = second_after(asked.start)
        ahead = list(stretches(self._entries, self._supply, start, latest + asked.length))
        most_rooms = len(self._rooms) + affordable(self._supply, ahead)
        for stretch in ahead:
            if stretch.start >= start + asked.length or start > latest:
                break
            if stretch.end > start and self._is_passed_over(stretch.situation, most_rooms):
                start = second_after(stretch.end)
        return start if start <= latest else None

    def _earlier(self) -> datetime | None:
        asked, earliest = self._asked, self._now + _TIME_TO_ASK
        start = second_before(asked.start)
        if start < earliest:
            return None
        before = list(stretches(self._entries, self._supply, earliest, start + asked.length))
        most_rooms = len(self._rooms) + affordable(self._supply, before)
        for stretch in reversed(before):
            if stretch.end <= start or start < earliest:
                break
            if stretch.start < start + asked.length and self._is_passed_over(stretch.situation, most_rooms):
                start = second_before(stretch.start - asked.length)
        return start if start >= earliest else None

    def _is_passed_over(self, situation: Situation, most_rooms: int) -> bool:
        """A search that has worked out so many goes on to a time at which nothing is promised."""
        if situation.promised and situation not in self._rooms and len(self._rooms) >= most_rooms:
            return True
        return self._room(situation).cpus < self._asked.cpus


def _matching(asked: Asked, ending: str) -> str:
    traits = [f"take{ending} your jobs"]
    if asked.platforms:
        traits.append(f"run{ending} {listing(asked.platforms, 'or')}")
    if asked.groups:
        traits.append(f"belong{ending} to {listing((group or 'no group' for group in asked.groups), 'or')}")
    if asked.requirements:
        traits.append(f"meet{ending} the requirements")
    return listing(traits)
