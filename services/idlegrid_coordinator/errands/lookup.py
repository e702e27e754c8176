"""Reading what steps have left for others from their application's history."""

from idlegrid_coordinator.core.state.history import decode_attempts
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows.findings import Found, Lookup
from idlegrid_coordinator.storage.journal import Journal

# So that a wide fan-in is not read into memory all at once, with every job's stdout.
_HISTORY_PAGES_AT_ONCE = 32


async def look_up(journal: Journal, steps: list[StepRun]) -> Found:
    lookup = Lookup(steps)
    for start in range(0, len(lookup.pages), _HISTORY_PAGES_AT_ONCE):
        pages = lookup.pages[start : start + _HISTORY_PAGES_AT_ONCE]
        chunks = await journal.read_history(lookup.application.id, pages)
        lookup.add(past for chunk in chunks for past in decode_attempts(chunk))
    return lookup.found()
