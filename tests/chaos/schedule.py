"""The faults of a seed. The seed fixes what is done and in what order; the machine's speed decides the moments."""

import random
from typing import NamedTuple

from idlegrid_local.services import SERVICES
from idlegrid_model.timing import SILENCE

# The servers have no replica here, so the grid stands still while either is away.
WEIGHTS = {"rabbitmq": 1, "mongodb": 1, "worker": 4} | dict.fromkeys(SERVICES, 3)

KILL, FREEZE, LONG_FREEZE = ACTIONS = ("kill", "freeze", "long freeze")
_SECONDS = {KILL: (0, 0), FREEZE: (0.3, 5), LONG_FREEZE: (SILENCE + 4, SILENCE + 12)}


class Fault(NamedTuple):
    service: str
    action: str
    seconds: float
    """For how long the victim is frozen."""
    replica: int
    """Which of the service's processes, modulo those that run."""
    patience: float
    """It waits for the jobs to get on, but only this long, so that some faults fall into the outage of another."""


def draw_faults(seed, count, further_kinds=()):
    """The `count` are all for the grid's own processes. Each further kind of victim adds a tenth as many."""
    chance = random.Random(seed)
    faults = _draw(chance, count, WEIGHTS)
    share = count and max(2, count // 10)
    for fault in _draw(chance, share * len(further_kinds), dict.fromkeys(further_kinds, 1)) if further_kinds else ():
        faults.insert(chance.randrange(len(faults)), fault)
    return faults


def _draw(chance, count, weights):
    """Each kind of victim is killed and frozen, and one is frozen for long, as far as the count allows."""
    kinds = list(weights)
    first = [chance.sample([KILL, FREEZE], 2) for _ in kinds]
    pairs = [(kind, actions[turn]) for turn in (0, 1) for kind, actions in zip(kinds, first, strict=True)]
    pairs.insert(len(kinds), (chance.choice(kinds), LONG_FREEZE))
    while len(pairs) < count:
        pairs += zip(chance.choices(kinds, weights.values()), chance.choices(ACTIONS, (5, 3, 2)), strict=True)
    return [
        Fault(kind, action, chance.uniform(*_SECONDS[action]), chance.randrange(1000), chance.uniform(0.2, 7))
        for kind, action in chance.sample(pairs[:count], count)
    ]
