"""A census with the groups' prices and hours. Its cohorts are the pools of an allotment, from the cheapest up."""

from typing import NamedTuple

from idlegrid_model.booking import Census, Need
from idlegrid_model.messages import Rules


class Schedule(NamedTuple):
    hours: str
    time_zone: str


class Pool(NamedTuple):
    group: str | None
    cpus: int
    price: float
    schedule: Schedule | None


class Supply:
    def __init__(self, needs: list[Need], census: Census, rules: Rules) -> None:
        self.rules = rules
        self.pools: list[Pool] = []
        self.pools_of: dict[Need, list[int]] = {need: [] for need in needs}
        self.left_out = {needs[place]: states for place, states in census.left_out.items()}
        self.too_costly = {needs[place] for place in census.too_costly}
        self.occupied: dict[str, dict[int, int]] = {}
        """By reservation and pool."""

        for cohort in sorted(census.cohorts, key=lambda cohort: rules.prices_of(cohort.group).cpu):
            for place in cohort.needs:
                self.pools_of[needs[place]].append(len(self.pools))
            for id, cpus in cohort.occupied.items():
                self.occupied.setdefault(id, {})[len(self.pools)] = cpus
            price = rules.prices_of(cohort.group).cpu
            self.pools.append(Pool(cohort.group, cohort.cpus, price, _schedule_of(cohort.group, rules)))
        kinds: dict[tuple[int, ...], int] = {}
        self.kind_of = {need: kinds.setdefault(tuple(pools), len(kinds)) for need, pools in self.pools_of.items()}
        """Needs that have the same pools are one taker in an allotment."""

        self.pools_of_kind = dict(enumerate(kinds))
        self.schedules = {pool.schedule for pool in self.pools if pool.schedule}

    def open_cpus(self, closed: frozenset[Schedule]) -> dict[int, int]:
        """By pool."""
        return {number: pool.cpus for number, pool in enumerate(self.pools) if pool.schedule not in closed}

    def cpus_for(self, need: Need, closed: frozenset[Schedule] = frozenset()) -> int:
        pools = (self.pools[number] for number in self.pools_of[need])
        return sum(pool.cpus for pool in pools if pool.schedule not in closed)

    def is_under(self, rules: Rules) -> bool:
        """Whether the rules that it was counted and priced by are still these."""
        own = self.rules
        if (own.users, own.groups, own.prices) != (rules.users, rules.groups, rules.prices):
            return False
        return own.barred() == rules.barred()


def _schedule_of(name: str | None, rules: Rules) -> Schedule | None:
    group = rules.groups.get(name or "")
    return Schedule(group.hours, group.time_zone) if group and group.hours is not None else None
