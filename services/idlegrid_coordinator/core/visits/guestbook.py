"""The visits of each bridge, and the order in which their jobs changed. It is only in memory."""

from itertools import takewhile

from idlegrid_coordinator.core.visits.visit import Visit
from idlegrid_model.ids import AssignmentId

Bridge = tuple[str, str, str]
"""The user whose token it has, its home, and its name there."""

_MOST_ROWS_REMEMBERED = 1000


class Guestbook:
    def __init__(self, edition: str, now: float) -> None:
        self.edition = edition
        """A cursor is good only within one."""

        self.heard = now
        self.visits: dict[AssignmentId, Visit] = {}
        self.serial = 0
        self._changes: dict[tuple[Visit, int], int] = {}
        """The serial of each job's latest, in rising order."""

        self._rows: dict[str, int] = {}

    def add(self, visit: Visit) -> int:
        """Returns its row in the ledger. That is kept for ever, so the visits of one application at home share one."""
        application, submission = visit.application, visit.application.submission
        visit.book, self.visits[visit.assignment.id] = self, visit
        name = submission.workflow.name
        row = self._rows[name] = self._rows.pop(name, submission.charged_to or application.id)
        if len(self._rows) > _MOST_ROWS_REMEMBERED:
            del self._rows[next(iter(self._rows))]
        return row

    def note_change(self, visit: Visit, job: int) -> None:
        self.serial += 1
        self._changes.pop((visit, job), None)
        self._changes[visit, job] = self.serial

    def changes_since(self, serial: int) -> list[tuple[tuple[Visit, int], int]]:
        """Each job with its serial, oldest first."""
        return list(takewhile(lambda change: change[1] > serial, reversed(self._changes.items())))[::-1]

    def remove(self, visit: Visit) -> None:
        visit.book = None
        del self.visits[visit.assignment.id]
        for job in range(len(visit.assignment.tasks)):
            self._changes.pop((visit, job), None)


class Guestbooks(dict[Bridge, Guestbook]):
    def __init__(self, load: str) -> None:
        """`load` is another each time that the partition is loaded."""
        super().__init__()
        self._load = load
        self._editions = 0

    def heard_from(self, bridge: Bridge, now: float) -> Guestbook | None:
        if (book := self.get(bridge)) is not None:
            book.heard = now
        return book

    def enter(self, visit: Visit, now: float) -> int:
        """Returns its row in the ledger."""
        bridge = (visit.application.owner, visit.brought.home, visit.brought.bridge)
        book = self[bridge] = self.heard_from(bridge, now) or Guestbook(self._new_edition(), now)
        return book.add(visit)

    def strike(self, visit: Visit) -> None:
        """Unless its bridge has removed it, the news begins anew, which shows that it is gone."""
        if (book := visit.book) is not None:
            book.remove(visit)
            book.edition = self._new_edition()

    def _new_edition(self) -> str:
        self._editions += 1
        return f"{self._load}.{self._editions}"
