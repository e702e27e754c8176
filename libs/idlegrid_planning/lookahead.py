"""What a task's choice of machine costs the tasks that follow it."""

from math import inf

from idlegrid_planning.graph import Graph
from idlegrid_planning.placing import arrivals
from idlegrid_planning.problem import Schedule
from idlegrid_planning.work import Meter, Sliced


def optimistic_costs(graph: Graph, meter: Meter) -> Sliced[list[list[float]]]:
    """For each task and machine, the least time from its end there to the end of all, if no machine were ever busy.

    This is PEFT's optimistic cost table (Arabnejad and Barbosa, IEEE TPDS, 2014).
    """
    tasks, sites = graph.problem.tasks, graph.sites
    table = [[0.0] * len(sites)] * len(tasks)
    for index in reversed(graph.order):
        task = tasks[index]
        if task.running or not task.needs:
            continue
        at_site = dict.fromkeys(sites, inf)
        for machine in graph.options[index].machines:
            at_site[sites[machine]] = min(at_site[sites[machine]], task.costs[machine] + table[index][machine])
        anywhere = min(at_site.values())
        for parent, transfer in task.needs:
            table[parent] = [
                max(known, min(at_site[site], anywhere + transfer))
                for known, site in zip(table[parent], sites, strict=True)
            ]
            if meter.spend(4 + 2 * len(sites)):
                yield
    return table


def distances(graph: Graph, opposite: Schedule, weight: float, meter: Meter) -> Sliced[list[list[float]]]:
    """For each task and machine, the time from its end there to the end of all, times `weight`.

    The tasks that follow are taken to stay as they are in `opposite`, a schedule in which time runs backwards.
    """
    sites, slots = graph.sites, opposite.slots
    table = []
    for children in graph.children:
        anywhere, sooner = arrivals(children, (), 0.0, slots, sites)
        row = [weight * anywhere] * len(sites)
        for site, moment in sooner.items():
            for machine in graph.machines_at[site]:
                row[machine] = weight * moment
        table.append(row)
        if meter.spend(6 + len(children) + len(sites) // 16):
            yield
    return table
