"""How many copies each file should have, and who is to be offered one. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from idlegrid_model.storage import DEFAULT_COPIES
from idlegrid_runtime.placement import ranked
from idlegrid_warehouse.records.catalogue import Need
from idlegrid_warehouse.records.pins import Tally


class Goal(NamedTuple):
    """What the copies of every file are measured against."""

    own_name: str
    warehouses: frozenset[str]
    """Those whose copies count."""

    def copies(self, tally: Tally) -> int:
        return max(tally.replicas, min(DEFAULT_COPIES, len(self.warehouses)) if tally.by_default else 1)

    def targets(self, sha256: str, tally: Tally, holders: Collection[str], able: Collection[str]) -> list[str]:
        """Who should get a copy. A warehouse always restores its own."""
        others = ranked(sha256, self.warehouses.intersection(able).difference(holders, [self.own_name]))
        own = [] if self.own_name in holders or self.own_name not in able else [self.own_name]
        lacking = self.copies(tally) - len(self.warehouses.intersection([*holders, *own]))
        return own + others[: max(0, lacking)]

    def need(self, tally: Tally, holders: Collection[str]) -> Need | None:
        if not holders:
            return "lost"
        enough = len(self.warehouses.intersection(holders)) >= self.copies(tally)
        return None if enough and self.own_name in holders else "short"


def plan_offers(
    goal: Goal,
    tallies: Mapping[str, Tally],
    surveys: Mapping[str, Mapping[str, str]],
    holders: Mapping[str, set[str]],
    offered: Mapping[str, set[str]],
) -> dict[str, dict[str, str]]:
    """For each warehouse, the files to offer it and where each is. A holder whose pins differ is offered ours."""
    offers: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for sha256, tally in tallies.items():
        if having := holders[sha256]:
            able = surveys.keys() - offered.get(sha256, set())
            ours = surveys[goal.own_name].get(sha256)
            differing = [name for name in having & able if surveys[name][sha256] != ours]
            for name in [*goal.targets(sha256, tally, having, able), *differing]:
                offers[name][sha256] = ranked(sha256, having)[0]
    return offers
