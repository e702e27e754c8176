"""What a bridge is told of its visits, in its home's numbers."""

from datetime import datetime

from msgspec import json
from msgspec.structs import replace

from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.visits.guestbook import Guestbook
from idlegrid_coordinator.core.visits.visit import Departure, Visit
from idlegrid_model import visits
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import listing_bytes
from idlegrid_model.ids import job_id
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.protocol import Progress, Standing, Started, Task
from idlegrid_model.visit_requests import GetNews, ListVisits
from idlegrid_model.visits import Lodging, News, VisitNews, VisitPage

_NO_VISITS = "0"
_LINE_BYTES = 150


def answer(partition: Partition, request: GetNews | ListVisits) -> News | VisitPage:
    query = request.query
    book = partition.guestbooks.heard_from((request.caller.user, query.home, query.bridge), partition.now.monotonic)
    if isinstance(request, ListVisits):
        return VisitPage([]) if book is None else _page(book, query.cursor)
    if book is None:
        return News(cursor=_NO_VISITS, present=None if query.cursor == _NO_VISITS else [])
    return _news(book, query.cursor or "", partition.now.wall)


def _page(book: Guestbook, cursor: str | None) -> VisitPage:
    page, size, first = VisitPage([]), 0, int(cursor or 0)
    for visit in sorted(book.visits.values(), key=lambda each: each.application.id):
        if (id := visit.application.id) >= first:
            if size > BATCH_BYTES:
                page.next_cursor = str(id)
                break
            page.visits.append(visits.Visit(str(id), visit.assignment, visit.brought.memo))
            size += len(json.encode(page.visits[-1]))
    return page


def _news(book: Guestbook, cursor: str, now: datetime) -> News:
    edition, _, serial = cursor.rpartition("-")
    is_good = edition == book.edition and serial.isdecimal() and int(serial) <= book.serial
    told: dict[Visit, VisitNews] = {}
    size, until = 0, book.serial
    for (visit, job), changed in book.changes_since(int(serial) if is_good else 0):
        if visit not in told:
            told[visit] = VisitNews(Progress(assignment=visit.assignment.id, application=visit.assignment.application))
        departure = visit.departures.get(job)
        size += _add_end(told[visit], visit, departure, now) if departure else _add_start(told[visit], visit, job, now)
        if size > BATCH_BYTES:
            until = changed
            break
    return News(
        cursor=f"{book.edition}-{until}",
        visits=[news for news in told.values() if news.progress.jobs()],
        present=None if is_good else list(book.visits),
    )


def _add_end(news: VisitNews, visit: Visit, departure: Departure, now: datetime) -> int:
    """Returns about how many bytes that takes."""
    task = visit.assignment.tasks[departure.job]
    if (ended := departure.ended) is None:
        news.progress.returned.append(task.job)
        return _LINE_BYTES
    ago, saved = _since(departure.time, now), _as_at_home(ended.checkpoint, task)
    news.progress.ended.append(replace(ended, job=task.job, attempt=task.attempt, ago=ago, checkpoint=saved))
    news.lodgings[task.job] = Lodging(departure.worker, job_id(visit.application.id, ended.job), ended.attempt)
    return _LINE_BYTES + ended.approximate_bytes()


def _add_start(news: VisitNews, visit: Visit, job: int, now: datetime) -> int:
    application, task = visit.application, visit.assignment.tasks[job]
    for attempt in visit.step.open_attempts(job):
        if (started := (assignment := application.open_attempts[job, attempt]).started.get(job)) is not None:
            standing = _standing(visit, job, attempt)
            news.progress.started.append(Started(task.job, task.attempt, _since(started, now), standing))
            news.lodgings[task.job] = Lodging(assignment.to.worker, job_id(application.id, job), attempt)
            return _LINE_BYTES + (listing_bytes(standing.checkpoint.files) if standing and standing.checkpoint else 0)
    return 0


def _standing(visit: Visit, job: int, attempt: int) -> Standing | None:
    if (last := standings.of(visit.step, job, attempt)) is None:
        return None
    kept = visit.application.checkpoints.get(job)
    saved = kept.checkpoint if kept and kept.checkpoint.attempt == attempt else None
    at_home = _as_at_home(saved, visit.assignment.tasks[job])
    return Standing(last.version, last.suspended, last.seconds, last.cpu_seconds, at_home)


def _as_at_home(checkpoint: Checkpoint | None, task: Task) -> Checkpoint | None:
    return checkpoint and replace(checkpoint, attempt=task.attempt)


def _since(time: datetime, now: datetime) -> float:
    return min(max(0.0, (now - time).total_seconds()), 1e9)
