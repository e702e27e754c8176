"""MPI attempts on a Sim."""

from idlegrid_model.gangs import Endpoint
from idlegrid_model.messages import Seat
from idlegrid_model.prices import Prices, Tariff
from idlegrid_model.protocol import Started


def seats_on(*placed):
    """Each is a worker with its ranks. No two have the same price."""
    return [
        Seat(at, ranks, Endpoint(f"10.0.0.{number}", 7000), Tariff(at.worker, Prices(cpu=number)))
        for number, (at, ranks) in enumerate(placed, start=1)
    ]


def seat(sim, *placed, **terms):
    """Proposes the most urgent demand, and returns each member's assignment with its worker."""
    made = sim.assign(placed[0][0], seats=seats_on(*placed), **terms)
    return [(each, placed[each.gang.own][0]) for each in sorted(made, key=lambda each: each.gang.own)]


def start(sim, *parts):
    for assignment, at in parts:
        sim.report(assignment, at, started=[Started(task.job, task.attempt, 0) for task in assignment.tasks])
    return parts
