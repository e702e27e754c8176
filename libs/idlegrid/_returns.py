"""Brings what jobs left in their shared folder back to the submit folder, as HTCondor would have put it there."""

import hashlib
import logging
import os
import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from idlegrid._connection import Connection, route
from idlegrid._errors import FileConflictError
from idlegrid._event_logs import Story, news
from idlegrid._fetch import Found, Placement, check_plain, compare, describe_conflicts, obstacle_at, write, write_all
from idlegrid._logs import STREAMS, LogReader
from idlegrid._places import Places
from idlegrid._receipts import Receipt, find_receipt, save_receipt
from idlegrid._stories import needs_history, story_of
from idlegrid._submission.condor import local_path, root_of
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File, StreamName
from idlegrid_model.ids import parse_target
from idlegrid_model.limits import MIB
from idlegrid_model.paths import windows_fault
from idlegrid_model.plans import ApplicationEvent, Milestone
from idlegrid_model.transfers import OUTSIDE, is_mark
from idlegrid_model.trees import Tree
from idlegrid_model.views import ApplicationStatus, Attempt, JobEvent, JobStatus
from idlegrid_model.words import listing

log = logging.getLogger("idlegrid")

_MOST_HISTORIES = 1000
"""Each costs a request. The events of further jobs are those that their attempts and states show."""


class _Delivery(NamedTuple):
    order: tuple[int, int, int]
    files: list[File]
    removed: list[str]
    resumed: JobStatus | None
    """Its job, if earlier attempts wrote the beginning of its streams."""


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
                    resumed = job if job.resumable and attempt is not job.attempts[0] else None
                    self._deliveries.append(_Delivery(order, attempt.outputs, attempt.removed, resumed))
            if job.event_log is not None and not job.deleted:
                self._stories[job.event_log.path].append(story_of(job, self._application, host, self._history(job)))

    def write(self, to: Path | None, *, overwrite: bool = False, quietly: bool = False) -> list[Path]:
        """Returns where each file now is. What has something in its way is left out, and raises at the end."""
        if not (self._deliveries or self._stories):
            return []
        receipt = find_receipt(self._connection.url, self._application) if to is None else None
        folder = _LocalFolder(to or Path(), receipt, overwrite)
        try:
            self._write_files(folder, receipt.replaced if receipt else {})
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

    def _write_files(self, folder: "_LocalFolder", replaced: dict[str, int]) -> None:
        placements = {}
        for file, delivery in _latest(self._deliveries):
            job = delivery.resumed
            if delivery.order[0] < replaced.get(file.path, 0):
                continue
            if is_mark(file.path):
                folder.make_folder(posixpath.dirname(file.path))
            elif job and (stream := next((name for name in STREAMS if job.stream_files.get(name) == file.path), None)):
                attempts = [attempt for attempt in job.attempts if attempt.number <= delivery.order[2]]
                self._write_joined(folder, job, attempts, stream)
            elif placement := folder.place(file):
                placements[placement.target] = placement
        write_all(self._connection, placements.values())
        for placement in placements.values():
            folder.note(placement.file)

    def _write_joined(self, folder: "_LocalFolder", job: JobStatus, attempts: list[Attempt], name: StreamName) -> None:
        reader, digest = LogReader(self._connection, [job]), hashlib.sha256()
        with tempfile.SpooledTemporaryFile(16 * MIB) as joined:
            for chunk in (chunk for attempt in attempts for chunk in reader.read(job, attempt, name)):
                joined.write(chunk)
                digest.update(chunk)
            if placement := folder.place(File(job.stream_files[name], digest.hexdigest(), joined.tell())):
                joined.seek(0)
                write(placement, iter(lambda: joined.read(MIB), b""), lambda amount: None)
                folder.note(placement.file)

    def _history(self, job: JobStatus) -> list[JobEvent]:
        if self._was_held is None:
            events = self._connection.get(route("applications", self._application.id, "events"), list[ApplicationEvent])
            self._was_held = any(each.event is Milestone.HELD for each in events)
        if not (self._histories_left and (self._was_held or needs_history(job))):
            return []
        self._histories_left -= 1
        return self._connection.get(route("jobs", job.id, "events"), list[JobEvent])


def _latest(deliveries: Iterable[_Delivery]) -> Iterator[tuple[File, _Delivery]]:
    tree, origins = Tree(), {}
    for delivery in sorted(deliveries, key=lambda each: each.order):
        check_plain(file.path for file in delivery.files)
        for path in filter(None, delivery.removed):
            tree.remove(path)
        for file in delivery.files:
            tree.put(file)
            origins[file.path] = delivery
    return ((file, origins[file.path]) for file in tree.under(""))


class _LocalFolder:
    """Where folder paths are written. Links to folders are followed, wherever they lead: they are the user's own."""

    def __init__(self, default: Path, receipt: Receipt | None, overwrite: bool) -> None:
        self._receipt = receipt or Receipt(root=root_of(Path(os.path.realpath(default))))
        self._base = local_path(receipt.root, "") if receipt else default
        if os.path.lexists(self._base) and not self._base.is_dir():
            raise InvalidError(f"{str(self._base)!r} is not a folder")
        if receipt and not self._base.is_dir():
            raise InvalidError(
                f"the folder that this was submitted from, {self._base}, is gone; name another with --to"
            )
        if receipt and os.path.samefile(self._base, default):
            self._base = default
        self._places = Places(self._receipt.places)
        self._overwrite = overwrite
        self._edited: list[str] = []
        self._strays: list[str] = []
        self.paths: list[Path] = []
        self.conflicts: dict[str, str] = {}

    def place(self, file: File) -> Placement | None:
        """None if it is not to be written."""
        if (target := self._target(file.path)) is None:
            return None
        found = compare(file, target)
        if found is Found.THE_SAME:
            self.note(file)
            return None
        if found is Found.ANOTHER_FILE and self._receipt.fetched.get(file.path) == file.sha256 and not self._overwrite:
            self._edited.append(str(self.paths[-1]))
            return None
        return Placement(file, target, Found.ANOTHER_FILE)

    def note(self, file: File) -> None:
        """It is here as the grid has it."""
        self._receipt.fetched[file.path] = file.sha256
        if file.path in self._receipt.sent:
            self._receipt.sent[file.path] = file.sha256

    def make_folder(self, path: str) -> None:
        try:
            self._local(path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            self.conflicts[path] = f"the folder cannot be made: {error.strerror}"

    def append_events(self, path: str, stories: list[Story]) -> None:
        check_plain([path])
        if (target := self._target(path)) is None:
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():
            target.unlink()
        with target.open("a+b") as file:
            file.seek(0)
            file.write(news(file.read(), stories))
        self._receipt.event_logs.add(path)

    def warnings(self) -> Iterator[str]:
        if self._edited:
            yield f"left as it has been changed since it was fetched: {listing(self._edited)}; --overwrite replaces it"
        if self._strays:
            yield (
                f"what belongs outside the submit folder is under {self._base / OUTSIDE}: {listing(self._strays)}."
                " It goes to its own place only without --to, and if the files submitted from here named that place"
            )

    def _local(self, path: str) -> Path:
        if path.partition("/")[0] == OUTSIDE:
            if path in self._places:
                return local_path(self._receipt.root, path)
            self._strays.append(path.removeprefix(OUTSIDE))
        return self._base / path

    def _target(self, path: str) -> Path | None:
        """With the links among its folders resolved."""
        local = self._local(path)
        target = Path(os.path.realpath(local.parent), local.name)
        fault = windows_fault(local.name if path.startswith(OUTSIDE) else path) if os.name == "nt" else None
        if (os.path.exists(target) and not (target.is_file() or target.is_dir())) or target.parent == Path("/dev"):
            return None
        if fault := fault or obstacle_at(target):
            self.conflicts[path] = fault
            return None
        self.paths.append(local)
        return target
