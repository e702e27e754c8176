"""The supply side of the pool: the workers, and what their groups allow. Sets of workers are bitsets of their slots."""

from collections.abc import Iterator
from datetime import UTC, datetime

from idlegrid_classad.matching import Side, members
from idlegrid_model.ads import Party, worker_party
from idlegrid_model.hours import is_open
from idlegrid_model.messages import Offer, Restriction, Rules
from idlegrid_model.platforms import WASM
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.prices import Prices, Tariff
from idlegrid_model.protocol import Terms
from idlegrid_model.volunteers import is_volunteer
from idlegrid_scheduler import volunteers
from idlegrid_scheduler.affinity import Holders
from idlegrid_scheduler.outgoing import Addressed
from idlegrid_scheduler.resource_index import AmountIndex, ResourceIndex
from idlegrid_scheduler.workers import Worker

_OFFLINE_LISTED_FOR = 24 * 3600
_NO_TERMS = Terms()

# If a volunteer's time had a price, any stranger could spend a user's budget by sitting on their jobs.
_GIFT = Tariff(prices=Prices(cpu=0.0))


class Fleet:
    def __init__(self, side: Side) -> None:
        self.side = side
        self.by_slot: dict[int, Worker] = {}
        self.online: dict[str, Worker] = {}
        """By session."""

        self.offline: dict[str, Worker] = {}
        """By name. They stay in the match table, which is how "not now" is told from "never"."""

        self.rules: Rules | None = None
        self.wall = datetime.fromtimestamp(0, UTC)
        """When the groups' hours were last looked at."""

        self.rooms = ResourceIndex()
        """True only of the workers that have free CPUs."""

        self.cpus = AmountIndex()
        """Busy or not."""

        self.holders = Holders(self.by_slot)
        self.known = 0
        self.connected = 0
        self.usable = 0
        """Those that may be given jobs."""

        self.with_cpus = 0
        self.with_spare_seconds = 0
        self.changed = 0
        """Those that might now take what they had to pass over."""

        self.arrivals = 0
        self.has_stations = False
        """Some worker may have a part in a tree of masters."""

        self._on_other_terms: dict[Worker, None] = {}
        self._terms: dict[str, Terms] = {}
        self._tariffs: dict[str | None, Tariff] = {}

    def among(self, slots: int) -> Iterator[Worker]:
        return map(self.by_slot.__getitem__, members(slots))

    def is_online(self, worker: Worker) -> bool:
        return self.online.get(worker.offer.of.session) is worker

    def is_usable(self, worker: Worker) -> bool:
        """Also for one that was known long ago, whose slot may have gone to another."""
        return bool(self.usable & worker.bit) and self.by_slot[worker.slot] is worker

    def group_of(self, offer: Offer) -> GroupPolicy | None:
        return self.rules.groups.get(offer.ad.group or "") if self.rules else None

    def restriction_on(self, worker: Worker) -> Restriction | None:
        restriction = self.rules.restricted.get(worker.name) if self.rules else None
        return restriction if restriction and restriction.state else None

    def flag_on(self, worker: Worker) -> str | None:
        restriction = self.rules.restricted.get(worker.name) if self.rules else None
        return restriction.flag if restriction else None

    def tariff_on(self, worker: Worker) -> Tariff:
        if worker.offer.ad.platform == WASM and is_volunteer(worker.name):
            return _GIFT
        if (group := worker.offer.ad.group) not in self._tariffs:
            self._tariffs[group] = Tariff(group, self.rules.prices_of(group) if self.rules else Prices())
        return self._tariffs[group]

    def terms_for(self, worker: Worker) -> Terms:
        return self.terms_of(worker.offer.ad.group or "")

    def terms_of(self, group: str) -> Terms:
        return self._terms.get(group, _NO_TERMS)

    def take_terms(self) -> list[Addressed]:
        """For the workers that have yet to hear their groups'."""
        workers, self._on_other_terms = self._on_other_terms, {}
        return [(worker.offer.of, self.terms_for(worker)) for worker in workers]

    def join(self, offer: Offer, now: float, wall: datetime) -> Worker:
        party = self._party(offer)
        slot = self.side.add(party.ad, party.clauses, party.rank, offer.ad.name)
        worker = Worker(offer, party, slot, 1 << slot, now, wall)
        self.by_slot[worker.slot] = self.online[offer.of.session] = worker
        self.cpus.set(worker.slot, offer.ad.cpus)
        self.known |= worker.bit
        self.connected |= worker.bit
        self.arrivals += 1
        return worker

    def hear(self, worker: Worker, offer: Offer, now: float, wall: datetime) -> None:
        old, new = worker.offer.capacity, offer.capacity
        worker.offer, worker.heard, worker.last_seen = offer, now, wall
        if (old.readings, old.disk) != (new.readings, new.disk):
            self._advertise(worker)
        if former := self.offline.pop(worker.name, None):
            self._forget(former)

    def leave(self, worker: Worker) -> None:
        del self.online[worker.offer.of.session]
        self.connected ^= worker.bit
        self.reconsider(worker)
        if former := self.offline.get(worker.name):
            self._forget(former)
        self.offline[worker.name] = worker

    def set_rules(self, rules: Rules, wall: datetime) -> list[Worker]:
        """Returns the workers whose standing may have changed."""
        old, self.rules = self.rules, rules
        self._tariffs.clear()
        before = old or Rules((0, 0))
        names = before.barred() ^ rules.barred()
        groups = {name for name in before.groups | rules.groups if before.groups.get(name) != rules.groups.get(name)}
        for worker in self.by_slot.values() if groups else ():
            if worker.offer.ad.group in groups:
                self._advertise(worker)
        moved = self.keep_hours(wall)
        if old is None or groups:
            return list(self.online.values())
        return moved + [worker for worker in (self.online.values() if names else ()) if worker.name in names]

    def keep_hours(self, wall: datetime) -> list[Worker]:
        """Returns the workers whose terms have changed."""
        self.wall = wall
        old, groups = self._terms, self.rules.groups if self.rules else {}
        self._terms = {
            name: Terms(disk=group.disk, closed=not is_open(group.hours, group.time_zone, wall))
            for name, group in groups.items()
        }
        changed = {name for name in old | self._terms if old.get(name) != self._terms.get(name)}
        return [worker for worker in (self.online.values() if changed else ()) if worker.offer.ad.group in changed]

    def forget_long_gone(self, now: float) -> None:
        for worker in [worker for worker in self.offline.values() if now - worker.heard > _OFFLINE_LISTED_FOR]:
            self._forget(self.offline.pop(worker.name))
        for worker in volunteers.to_forget(self.offline.values(), self.restriction_on, now):
            self._forget(self.offline.pop(worker.name))
        self.holders.forget()

    def reconsider(self, worker: Worker) -> bool:
        """After news of the worker or its rules. Returns whether it may be given jobs."""
        offer, terms, bit = worker.offer, self.terms_for(worker), worker.bit
        # Until the rules are heard, a group's workers may be closed to everyone.
        in_force = self.online.get(offer.of.session) is worker and (self.rules is not None or offer.ad.group is None)
        capacity = offer.capacity
        usable = in_force and not (
            capacity.draining or capacity.withheld or terms.closed or self.restriction_on(worker)
        )
        if capacity.station is not None:
            self.has_stations, usable = True, usable and not capacity.station.away
        if in_force and terms != (capacity.terms or _NO_TERMS):
            self._on_other_terms[worker] = None
        if usable != bool(self.usable & bit):
            self.usable ^= bit
        if worker.files or capacity.files:
            self.holders.update(worker)
        self.recount(worker)
        self.changed |= bit
        return usable

    def recount(self, worker: Worker) -> None:
        worker.recount()
        bit = worker.bit
        usable = bool(self.usable & bit)
        if (usable and worker.free.cpus > 0) != bool(self.with_cpus & bit):
            self.with_cpus ^= bit
        if (usable and worker.takes_jobs_ahead) != bool(self.with_spare_seconds & bit):
            self.with_spare_seconds ^= bit
        if worker.free.cpus:
            self.rooms.set(worker.slot, worker.room)

    def _party(self, offer: Offer) -> Party:
        return worker_party(offer.ad, offer.capacity, self.group_of(offer))

    def _advertise(self, worker: Worker) -> None:
        party = worker.party = self._party(worker.offer)
        self.side.update(worker.slot, party.ad, party.clauses, party.rank)

    def _forget(self, worker: Worker) -> None:
        self.holders.set(worker, set())
        self.side.remove(worker.slot)
        self.known ^= worker.bit
        del self.by_slot[worker.slot]
