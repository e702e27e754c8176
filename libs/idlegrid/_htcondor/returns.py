"""Brings what jobs left in their shared folder back to the submit folder, as HTCondor would have put it there."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from idlegrid._arguments import StrPath
from idlegrid._errors import FileConflictError
from idlegrid._files.fetch import check_plain, describe_conflicts, write_all
from idlegrid._htcondor.event_logs import Story
from idlegrid._htcondor.job_events import needs_history, stories_of
from idlegrid._htcondor.submit_folder import SubmitFolder
from idlegrid._network.connection import Connection, route
from idlegrid._receipts import find_receipt, save_receipt
from idlegrid_model.files import File
from idlegrid_model.ids import parse_target
from idlegrid_model.paths import parents
from idlegrid_model.plans import ApplicationEvent, Milestone
from idlegrid_model.transfers import is_mark
from idlegrid_model.trees import Tree
from idlegrid_model.views import ApplicationStatus, JobEvent, JobStatus

log = logging.getLogger("idlegrid")

_MOST_HISTORIES = 1000
"""Each costs a request. The events of further jobs are those that their attempts and states show."""


class _Delivery(NamedTuple):
    order: tuple[int, int, int]
    files: list[File]
    removed: list[str]


class Returns:
    """Of one application: jobs are added, and then their files are written."""

    def __init__(self, connection: Connection, application: ApplicationStatus) -> None:
        self._connection = connection
        self._application = application
        self._deliveries: list[_Delivery] = []
        self._stories: defaultdict[str, list[Story]] = defaultdict(list)
        self._histories_left = _MOST_HISTORIES
        self._was_held: bool | None = None

    def add(self, jobs: Iterable[JobStatus]) -> None:
        host = urlsplit(self._connection.url).netloc
        for job in jobs:
            for attempt in job.attempts:
                if attempt.delivery is not None and (attempt.outputs or attempt.removed):
                    order = (attempt.delivery, parse_target(job.id).job or 0, attempt.number)
                    self._deliveries.append(_Delivery(order, attempt.outputs, attempt.removed))
            if job.event_log is not None and not job.deleted:
                for story in stories_of(job, self._application, host, self._history(job)):
                    self._stories[story.where.path].append(story)

    def write(self, to: Path | None, *, overwrite: bool = False, quietly: bool = False) -> list[Path]:
        """Returns where each file now is. What has something in its way is left out, and raises at the end."""
        if not (self._deliveries or self._stories):
            return []
        receipt = find_receipt(self._connection.url, self._application) if to is None else None
        folder = SubmitFolder(to or Path(), receipt, overwrite)
        try:
            self._write_files(folder)
            for path, stories in self._stories.items():
                folder.append_events(path, stories)
        finally:
            if receipt is not None:
                save_receipt(self._connection.url, self._application, receipt)
        for warning in () if quietly else folder.warnings():
            log.warning("%s", warning)
        if folder.conflicts:
            heading = "the other files were fetched, but these were not:"
            raise FileConflictError(describe_conflicts(heading, folder.conflicts), list(folder.conflicts))
        return folder.paths

    def _write_files(self, folder: SubmitFolder) -> None:
        receipt, placements, latest = folder.receipt, {}, list(_latest(self._deliveries))
        if removed := {path for delivery in self._deliveries for path in delivery.removed}:
            for path in receipt.fetched.keys() - {file.path for file, _ in latest}:
                if not removed.isdisjoint((path, *parents(path))):
                    folder.remove(path)
        for file, delivery in latest:
            if is_mark(file.path):
                folder.make_folder(posixpath.dirname(file.path))
            elif delivery >= receipt.replaced.get(file.path, 0) and (placement := folder.place(file)):
                placements[placement.target] = placement
        write_all(self._connection, self._application.id, placements.values())
        for placement in placements.values():
            folder.note(placement.file)

    def _history(self, job: JobStatus) -> list[JobEvent]:
        if self._was_held is None:
            events = self._connection.get(route("applications", self._application.id, "events"), list[ApplicationEvent])
            self._was_held = any(each.event in (Milestone.HELD, Milestone.RELEASED) for each in events)
        if not (self._histories_left and (self._was_held or needs_history(job))):
            return []
        self._histories_left -= 1
        return self._connection.get(route("jobs", job.id, "events"), list[JobEvent])


def bring_back(
    connection: Connection,
    application: ApplicationStatus,
    jobs: Iterable[JobStatus],
    to: StrPath | None,
    *,
    overwrite: bool,
) -> list[Path]:
    returns = Returns(connection, application)
    returns.add(jobs)
    return returns.write(None if to is None else Path(to), overwrite=overwrite)


def _latest(deliveries: Iterable[_Delivery]) -> Iterator[tuple[File, int]]:
    """Each with the number of the delivery that it came with."""
    tree, origins = Tree(), {}
    for delivery in sorted(deliveries, key=lambda each: each.order):
        check_plain(file.path for file in delivery.files)
        for path in filter(None, delivery.removed):
            tree.remove(path)
        for file in delivery.files:
            tree.put(file)
            origins[file.path] = delivery.order[0]
    return ((file, origins[file.path]) for file in tree.under(""))
