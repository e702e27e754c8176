"""What a bridge orders for its visits, and what becomes of them when it is no longer heard from."""

from idlegrid_coordinator.core.jobs import cancelling, deletion
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model.visit_requests import OrderVisits
from idlegrid_model.visits import ABANDONED_AFTER


def on_orders(partition: Partition, request: OrderVisits) -> None:
    orders = request.orders
    book = partition.guestbooks.heard_from((request.caller.user, orders.home, orders.bridge), partition.now.monotonic)
    if book is None:
        return
    for chosen, phases in ((orders.withdraw, (Phase.QUEUED,)), (orders.stop, UNFINISHED)):
        for id, jobs in chosen:
            if (visit := book.visits.get(id)) is not None:
                named = set(jobs)
                own = (range(at, at + 1) for at, task in enumerate(visit.assignment.tasks) if task.job in named)
                cancelling.cancel(partition, visit.step, own, phases)
    for id in orders.delete:
        if (visit := book.visits.get(id)) is not None:
            book.remove(visit)
            deletion.delete_application(partition, visit.application, request.caller.user)


def on_tick(partition: Partition) -> None:
    for bridge, book in list(partition.guestbooks.items()):
        if partition.now.monotonic - book.heard > ABANDONED_AFTER:
            for visit in list(book.visits.values()):
                deletion.delete_application(partition, visit.application, user=None)
            del partition.guestbooks[bridge]
