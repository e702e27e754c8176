"""Workers as the tree that promotions make of them."""

from collections import defaultdict
from collections.abc import Iterator

from idlegrid_model.views import WorkerStatus
from idlegrid_model.words import count

_LONGEST_MESSAGE = 160


def as_tree(workers: list[WorkerStatus]) -> list[tuple[int, WorkerStatus]]:
    """Each with its depth, and after its master if that is among them."""
    masters = {each.name for each in workers if each.promotion}
    below = defaultdict(list)
    for each in workers:
        below[each.master if each.master in masters else None].append(each)

    def branch(master: str | None, depth: int) -> Iterator[tuple[int, WorkerStatus]]:
        for each in below.pop(master, ()):
            yield depth, each
            yield from branch(each.name, depth + 1)

    # Workers name their masters themselves, so some may make a ring.
    return [*branch(None, 0), *((0, each) for ring in below.values() for each in ring)]


def role_of(worker: WorkerStatus) -> str | None:
    if (promotion := worker.promotion) is None:
        return worker.master and f"recruit of {worker.master}"
    if promotion.state != "leading":
        return f"master ({promotion.state})"
    return f"master, {count(promotion.recruits, 'recruit')}"


def message_of(worker: WorkerStatus) -> str | None:
    """A failure may quote a log."""
    if worker.message or not (message := worker.promotion and worker.promotion.message):
        return worker.message
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}... (see `workers show`)"
