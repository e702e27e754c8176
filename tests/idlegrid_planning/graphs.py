"""Problems for the planner's tests and its benchmark."""

import itertools
import math
import random

from idlegrid_planning import Input, Machine, Need, Problem, Slot, Task

# The example of Topcuoglu, Hariri and Wu, "Performance-effective and low-complexity task scheduling for heterogeneous
# computing", IEEE TPDS 13(3), 2002, figure 3.
PAPER = {
    "compute": {
        "n1": [14, 16, 9], "n2": [13, 19, 18], "n3": [11, 13, 19], "n4": [13, 8, 17], "n5": [12, 13, 10],
        "n6": [13, 16, 9], "n7": [7, 15, 11], "n8": [5, 11, 14], "n9": [18, 12, 20], "n10": [21, 7, 16],
    },
    "edges": [
        ["n1", "n2", 18], ["n1", "n3", 12], ["n1", "n4", 9], ["n1", "n5", 11], ["n1", "n6", 14], ["n2", "n8", 19],
        ["n2", "n9", 16], ["n3", "n7", 23], ["n4", "n8", 27], ["n4", "n9", 23], ["n5", "n9", 13], ["n6", "n8", 15],
        ["n7", "n10", 17], ["n8", "n10", 11], ["n9", "n10", 13],
    ],
}  # fmt: skip


def apart(count):
    return [Machine(site) for site in range(count)]


def from_table(table):
    names = list(table["compute"])
    tasks = [
        Task(
            costs, [Need(names.index(source), seconds) for source, target, seconds in table["edges"] if target == name]
        )
        for name, costs in table["compute"].items()
    ]
    return Problem(tasks, apart(len(tasks[0].costs)))


def layered(rng, size, machines, transfer_ratio, spread):
    """Layers up to 2√n wide; each task needs one to three of the layer before."""
    tasks, before = [], range(0)
    while len(tasks) < size:
        layer = range(len(tasks), min(size, len(tasks) + rng.randint(1, int(2 * math.sqrt(size)))))
        for _ in layer:
            mean = rng.uniform(1, 99)
            parents = rng.sample(before, min(len(before), rng.randint(1, 3)))
            costs = [mean * rng.uniform(1 - spread, 1 + spread) for _ in range(machines)]
            tasks.append(Task(costs, [Need(parent, rng.uniform(0, 100 * transfer_ratio)) for parent in parents]))
        before = layer
    return Problem(tasks, apart(machines))


def random_graphs():
    """240 graphs, each with its tasks, machines, mean transfer over mean compute, and spread of costs."""
    kinds = itertools.product((20, 40, 60, 80, 100), (4, 8), (0.5, 1, 5), (0.25, 0.5), range(4))
    for seed, (*kind, _) in enumerate(kinds):
        yield kind, layered(random.Random(seed), *kind)


def tangled(rng):
    """A small problem that uses every feature, with many ties and zeros."""
    sites = [site for site in range(rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
    machines = [Machine(site, rng.choice([0, 0, 3.5])) for site in sites]
    size = rng.randint(0, 14)
    places = rng.sample(range(size), size)
    idle = rng.sample(range(len(sites)), len(sites))
    tasks = {}
    for position, index in enumerate(places):
        home = rng.choice(sites)
        costs = [rng.choice([0, 0.1, 1, 2, 7] + [math.inf] * (site != home)) for site in sites]
        parents = rng.sample(places[:position], min(position, rng.randint(0, 3)))
        task = Task(
            costs,
            [Need(parent, rng.choice([0, 0.3, 4])) for parent in parents],
            not_before=rng.choice([0, 0, 0, 5]),
            inputs=[Input(rng.choice([1, 6]), set(rng.choices(sites, k=2))) for _ in range(rng.choice([0, 0, 1, 2]))],
            width=rng.choice([0, 1, 1, 1, sites.count(home)]),
            group=rng.choice([None, None, 0, 1]),
        )
        if not parents and idle and rng.random() < 0.3:
            task = task._replace(width=1, running=Slot(idle.pop(), -2, rng.choice([0, 1, 9])))
        tasks[index] = task
    return Problem([tasks[index] for index in range(size)], machines, {0: 1, 1: 2})
