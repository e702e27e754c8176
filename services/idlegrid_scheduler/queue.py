"""The demand side of the pool: the users, and what each has queued. Sets of wants are bitsets of their slots."""

import math
from collections.abc import Iterator

from idlegrid_classad.matching import Side
from idlegrid_model.ids import partition_of_user
from idlegrid_model.messages import Backlog, Demand
from idlegrid_model.policies import UserPolicy
from idlegrid_model.protocol import Capacity
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.timing import STALE_AFTER, TICK
from idlegrid_scheduler.fair_order import FairOrder
from idlegrid_scheduler.hosting import admission
from idlegrid_scheduler.resource_index import AmountIndex, ResourceIndex
from idlegrid_scheduler.unread import Unread, Version
from idlegrid_scheduler.wants import User, Want

_FASTEST_SPEED = 8
_MUCH_SHORTER = 0.8


class Queue:
    def __init__(self, side: Side) -> None:
        self.side = side
        self.order = FairOrder()
        self.users: dict[str, User] = {}
        self.wants: dict[int, Want] = {}
        self.unread = Unread()
        self.needs = ResourceIndex()
        self.lengths = AmountIndex()
        """The fewest seconds in which each could promise to end: by its timeout, or as predicted on a fast worker."""

        self.active = 0
        """The wants with jobs that could be proposed now."""

        self.short = 0
        self.gangs = 0
        """The wants whose jobs have ranks."""

        self.flocked = 0
        """The wants of other grids' jobs."""

        self.reserving = 0
        """The wants that a reservation might serve."""

        self.has_new_reserving = False
        self.itemised = 0
        """The wants that list their steps, since some of those are planned. No plan steers ranks."""

        self.changed = 0
        """The wants that workers which had passed them over might now take."""

        self.overheld: dict[Want, None] = {}
        """The wants that may have more workers held for them than they can use."""

        self.removed: set[str] = set()
        """The users whose settings have been removed."""

        self._policies: dict[str, UserPolicy] = {}
        self._heard: dict[int, float] = {}
        self._wholes: dict[int, Version] = {}
        """By partition, the version of the last Demand that left nothing out."""

    def user(self, name: str) -> User:
        if name not in self.users:
            self.users[name] = User(name, partition_of_user(name), self._policies.get(name) or UserPolicy())
        return self.users[name]

    def user_of(self, owner: str, guest: Guest | None) -> User:
        """Whose share the jobs of a shape, or a load, count against."""
        sponsor = self.user(owner)
        if guest is None:
            return sponsor
        if (key := None if guest.flocked else guest.owner) not in sponsor.sponsored:
            name = f"a guest of {owner}" if key is None else f"{key} (through {owner})"
            policy = admission.policy_under(sponsor.policy, is_guest=guest.flocked)
            sponsor.sponsored[key] = User(name, sponsor.partition, policy, sponsor=sponsor, is_guest=guest.flocked)
            self._share_figures(sponsor)
            self.check_limit(sponsor)
        return sponsor.sponsored[key]

    def everyone(self) -> Iterator[User]:
        for user in self.users.values():
            yield user
            yield from user.sponsored.values()

    def can_want(self, shape: Shape) -> bool:
        """Whether it is known already, or there is time to parse it now."""
        return shape in self.user_of(shape.owner, shape.guest).wants or self.unread.may_read(shape)

    def want(self, shape: Shape, now: float) -> Want:
        user = self.user_of(shape.owner, shape.guest)
        if (want := user.wants.get(shape)) is None:
            party = admission.party_of(shape, user.policy)
            slot = self.side.add(party.ad, party.clauses, party.rank, user.name)
            want = Want(shape, shape.resources, party, slot, 1 << slot, user, Backlog(shape, 0, None, 0), now)
            user.wants[shape] = self.wants[slot] = want
            self.needs.set(slot, want.need)
            if shape.ranks:
                self.gangs |= want.bit
            if user.is_guest:
                self.flocked |= want.bit
            if shape.reservation is not None or shape.application is not None:
                self.reserving |= want.bit
                want.is_early = shape.reservation is not None
            self.lengths.set(slot, _length(want.backlog))
        want.used = now
        return want

    def on_demand(self, demand: Demand, now: float) -> None:
        if demand.version <= self._wholes.get(demand.partition, (0, 0)):
            return
        self._heard[demand.partition] = now
        for figures in demand.users:
            if demand.version > (user := self.user(figures.user)).version:
                user.version, user.jobs, user.usage = demand.version, figures.jobs, figures.usage
                user.paces = figures.paces or user.paces
                self._share_figures(user)
                self.order.move(user)
                self.check_limit(user)
        for backlog in demand.backlogs:
            if self.can_want(backlog.shape):
                self._hear(backlog, demand.version, now)
            else:
                self.unread.put_off(backlog, demand.version)
        if demand.whole:
            self._wholes[demand.partition] = demand.version
            self._clear_untold(demand)

    def read_on(self, now: float) -> None:
        for version, backlog in self.unread.next_round():
            if version >= self._wholes.get(partition_of_user(backlog.shape.owner), (0, 0)):
                self._hear(backlog, version, now)

    def on_policies(self, policies: dict[str, UserPolicy]) -> None:
        names, self._policies = self._policies.keys() | policies.keys(), policies
        self.removed = (self.removed | names) - policies.keys()
        for user in map(self.user, sorted(names)):
            if user.policy != (policy := policies.get(user.name) or UserPolicy()):
                self._set_policy(user, policy)
                for each in user.sponsored.values():
                    self._set_policy(each, admission.policy_under(policy, is_guest=each.is_guest))
                self._check_sponsored(user)
                self.check_limit(user)

    def count_cpus(self, user: User, cpus: int) -> None:
        user.cpus += cpus
        self.order.move(user)

    def count_loads(self, capacity: Capacity, sign: int) -> None:
        """Jobs that are suspended take nothing from their users' shares."""
        for load in () if capacity.suspended else capacity.loads:
            self.count_cpus(self.user_of(load.owner, load.guest), sign * load.cpus)

    def count_proposed(self, want: Want, jobs: int) -> None:
        want.proposed += jobs
        user = want.user.sponsor or want.user
        user.proposed += jobs
        self._reconsider(want)
        self.check_limit(user)

    def set_early(self, want: Want, is_early: bool) -> None:
        want.is_early = is_early
        self._reconsider(want)

    def check_limit(self, user: User) -> None:
        if (user.room <= 0) != user.is_at_limit:
            user.is_at_limit = not user.is_at_limit
            self._toggle(user.unplaced)
            if user.holds:
                self.overheld |= dict.fromkeys(want for want in user.wants.values() if want.holds)
        if user.sponsored and (user.policy.max_running, user.policy.guests.max_running) != (None, None):
            self._check_sponsored(user)

    def forget_silent(self, now: float) -> None:
        """With a partition goes its version, since one that is restored from a backup starts from a lower."""
        for partition in [partition for partition, heard in self._heard.items() if now - heard > STALE_AFTER]:
            del self._heard[partition]
            self._wholes.pop(partition, None)
            for user in self._users_in(partition):
                user.version = (0, 0)
                for want in user.wants.values():
                    want.version = (0, 0)
                    self._set(want, Backlog(want.shape, 0, None, 0))
        for want in list(self.wants.values()):
            if _is_idle(want) and now - want.used > TICK:
                self._remove(want)
        for user in self.users.values():
            if user.sponsored:
                user.sponsored = {key: each for key, each in user.sponsored.items() if each.wants or each.cpus}

    def forget_idle(self, user: User, keep: int) -> None:
        """Of the user's wants that have only been asked about, all but the latest."""
        if len(user.wants) > keep:
            for want in sorted(filter(_is_idle, user.wants.values()), key=lambda each: -each.used)[keep:]:
                self._remove(want)

    def _users_in(self, partition: int) -> list[User]:
        own = [user for user in self.users.values() if user.partition == partition]
        return own + [each for user in own for each in user.sponsored.values()]

    def _set_policy(self, user: User, policy: UserPolicy) -> None:
        old, user.policy = user.policy, policy
        self.order.move(user)
        if old.groups != policy.groups or (user.is_guest and old.guests != policy.guests):
            for want in user.wants.values():
                want.party = admission.party_of(want.shape, policy)
                self.side.update(want.slot, want.party.ad, want.party.clauses, want.party.rank)
                self.overheld[want] = None

    def _share_figures(self, sponsor: User) -> None:
        """A partition knows only the sponsor's usage, which says nothing of each of a parent's users."""
        if flocked := sponsor.sponsored.get(None):
            flocked.usage = sponsor.usage
            self.order.move(flocked)

    def _check_sponsored(self, sponsor: User) -> None:
        for each in sponsor.sponsored.values():
            each.jobs, each.proposed = sponsor.jobs, sponsor.proposed
            self.check_limit(each)

    def _hear(self, backlog: Backlog, version: Version, now: float) -> None:
        if version > (want := self.want(backlog.shape, now)).version:
            want.version = version
            self._set(want, backlog)

    def _clear_untold(self, demand: Demand) -> None:
        for user in self._users_in(demand.partition):
            for want in user.wants.values():
                if want.version < demand.version and want.backlog.count:
                    self._set(want, Backlog(want.shape, 0, None, 0))
            if user.sponsor is None and user.version < demand.version:
                user.jobs = 0
                self.check_limit(user)

    def _set(self, want: Want, backlog: Backlog) -> None:
        old, want.backlog = want.backlog, backlog
        if backlog.count and want.lane is None:
            self.order.enter(want)
            self.has_new_reserving |= bool(self.reserving & want.bit)
        elif want.lane is not None and not backlog.count:
            self.order.leave(want)
            want.gang_wait = None
        elif backlog.oldest_application != old.oldest_application:
            self.order.age(want)
        if backlog.at_most != old.at_most:
            self.lengths.set(want.slot, _length(backlog))
            if backlog.at_most is not None and backlog.at_most < _MUCH_SHORTER * (old.at_most or math.inf):
                self.changed |= want.bit
        if (backlog.is_short and not want.shape.ranks) != bool(self.short & want.bit):
            self.short ^= want.bit
            self.changed |= want.bit
        if (bool(backlog.steps) and not want.shape.ranks) != bool(self.itemised & want.bit):
            self.itemised ^= want.bit
        self._reconsider(want)

    def _reconsider(self, want: Want) -> None:
        if (want.unplaced > 0 and not want.is_early) != bool(want.user.unplaced & want.bit):
            want.user.unplaced ^= want.bit
            if not want.user.is_at_limit:
                self._toggle(want.bit)
        if want.holds:
            self.overheld[want] = None

    def _toggle(self, wants: int) -> None:
        self.active ^= wants
        self.changed |= wants & self.active

    def _remove(self, want: Want) -> None:
        del self.wants[want.slot], want.user.wants[want.shape]
        self.side.remove(want.slot)
        self.short &= ~want.bit
        self.gangs &= ~want.bit
        self.flocked &= ~want.bit
        self.reserving &= ~want.bit
        # A standing proposal may yet be answered, and must not touch the want that gets this slot.
        want.bit = 0


def _is_idle(want: Want) -> bool:
    return not (want.backlog.count or want.proposed or want.holds)


def _length(backlog: Backlog) -> int | None:
    lengths = (backlog.shape.timeout, backlog.at_most and backlog.at_most / _FASTEST_SPEED)
    return min((int(each) for each in lengths if each is not None), default=None)
