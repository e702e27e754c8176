"""Volunteers' tabs as the scheduler sees them: they come and go in any number, and no bridge leads to one."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from idlegrid_classad import EMPTY, Budget, BudgetSpentError
from idlegrid_model.ads import Condition, Party
from idlegrid_model.volunteers import is_volunteer
from idlegrid_scheduler.workers import Worker

# Long enough to drain one by its name.
_OFFLINE_LISTED_FOR = 300
_MOST_OFFLINE = 100
_STEPS = 100


def to_forget(offline: Iterable[Worker], is_restricted: Callable[[Worker], object], now: float) -> list[Worker]:
    """Those that are drained or quarantined go last, since only a listed name can be resumed."""
    tabs = [worker for worker in offline if is_volunteer(worker.name)]
    worthy = [tab for tab in tabs if is_restricted(tab) or now - tab.heard <= _OFFLINE_LISTED_FOR]
    kept = set(sorted(worthy, key=lambda tab: (bool(is_restricted(tab)), tab.heard))[-_MOST_OFFLINE:])
    return [tab for tab in tabs if tab not in kept]


def needs_a_tab(job: Party) -> bool:
    return any(is_for_tabs(condition, job) for condition in job.conditions)


def is_for_tabs(condition: Condition, job: Party) -> bool:
    """Whether it asks about IsVolunteer alone, and fails where there is no such attribute."""
    clause = condition.expression
    with suppress(BudgetSpentError):
        if {each.name for each in clause.references()} == {"isvolunteer"}:
            return not clause.holds(job.ad, EMPTY, Budget(_STEPS))
    return False
