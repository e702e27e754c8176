"""An application's own events: its submission, what users did to it as a whole, its service level, plans and end."""

from collections.abc import Iterable
from typing import NamedTuple

from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import Note, note_page
from idlegrid_model.plans import ApplicationEvent, Milestone


class Draft(NamedTuple):
    """What is in memory, copied at one instant."""

    events: list[ApplicationEvent]
    ending: list[ApplicationEvent]
    only_step: str | None
    """If it has one step, what is done to it is noted as done to that."""

    note_pages: set[int]


def draft(application: Application) -> Draft:
    first = ApplicationEvent(time=application.submission.submitted, event=Milestone.SUBMITTED, user=application.owner)
    ending = []
    if application.ended is not None:
        counts = ", ".join(f"{jobs:,} {state}" for state, jobs in application.counts.by_state().items())
        ending.append(ApplicationEvent(time=application.ended, event=Milestone(application.state), message=counts))
    only = None if application.has_a_graph else application.ordered[0]
    pages = {note_page(None), note_page(only.serial if only else None)}
    of_level = application.level.events if application.level else []
    return Draft([first, *of_level, *application.plannings], ending, only.name if only else None, pages)


def complete(draft: Draft, notes: Iterable[Note]) -> list[ApplicationEvent]:
    actions = [
        ApplicationEvent(time=note.time, event=Milestone(note.event), user=note.user, message=note.message)
        for note in notes
        if note.user and note.step in (None, draft.only_step) and not note.jobs
    ]
    return sorted(draft.events + actions + draft.ending, key=lambda event: event.time)
