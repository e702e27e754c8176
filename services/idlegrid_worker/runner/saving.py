"""Takes a job's checkpoints into the spool. One that may be half written is never taken."""

import math
import os
import signal
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

from idlegrid_model import words
from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MAX_CHECKPOINT_FILES
from idlegrid_model.paths import CHANGED_FILES, clean_path
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import real_path
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.files.scratch import Scratch
from idlegrid_worker.runner.files.shared_folder import changed_files
from idlegrid_worker.runner.files.streams import add_transcripts
from idlegrid_worker.runner.messages import Output, Reply, Saved, Saving, saved_folder
from idlegrid_worker.runner.tree import Tree

# Several files are taken to belong together once the job has run for so long without changing any.
_QUIET_SECONDS = 1.0
_FIRST_RETRY = 0.02
_LONGEST_RETRY = 5.0
_TRIES_BEFORE_NOTE = 20
_PATIENCE_AT_EVICTION = 0.4

# A shell, a JVM and an engine exit with 128 + N for signal N.
_SIGNAL_CODES = range(129, 160)

_Listing = dict[str, tuple[int, int, int, int]]
"""By path: the inode, size, time and mode."""


class Saver(ABC):
    """For one job. Its times are seconds that the job has run."""

    def __init__(self, saving: Saving, tree: Tree, spool: str, reply: Reply) -> None:
        self.due = saving["every"]
        self.grace = saving["grace"]
        self.resumed_at = -math.inf
        """When the job's last suspension ended, by the monotonic clock."""

        self._saving = saving
        self._tree = tree
        self._spool = spool
        self._reply = reply
        self._number = self._told = 0

    def take_up(self) -> bool:
        """Before the job is started, which it is not if this has revived it. False if its folder must be made anew."""
        return True

    def take_untold(self) -> Saved | None:
        told, self._told = self._told, self._number
        return self._reply["saved"] if self._number > told else None

    @abstractmethod
    def save_running(self, ran: float) -> bool:
        """Sets when it is next due. False if nothing was saved."""

    @abstractmethod
    def before_terminating(self) -> None:
        """It may leave the job suspended, since terminating wakes it."""

    def is_asked_for(self) -> bool:
        """Whether the job has ended so as to be saved and started again."""
        return False

    def save_at_exit(self, ran: float) -> None:
        """If it was asked for. Raises JobError if starting the job again would get it no further."""
        return

    def after_terminating(self) -> None:
        """Only if every process ended in time."""
        return

    def note_if_absent(self) -> None:
        """Once it has been cut short, and has had its last chance to write."""
        return

    def _next_folder(self) -> str:
        os.makedirs(folder := saved_folder(self._spool, self._number + 1), exist_ok=True)
        return folder

    def _keep(self, files: list[Output], platform: str | None = None) -> None:
        """They are in the next folder."""
        self._number += 1
        self._reply["saved"] = Saved(number=self._number, files=files, platform=platform)

    def _note(self, text: str) -> None:
        if text not in (notes := self._reply.setdefault("notes", [])):
            notes.append(text)


class FileSaver(Saver):
    """For the files that the program writes. They are copied while it is suspended, and has none of them open."""

    def __init__(self, saving: Saving, tree: Tree, spool: str, reply: Reply, scratch: Scratch) -> None:
        super().__init__(saving, tree, spool, reply)
        self._scratch = scratch
        self._tries = 0
        self._changed_at = 0.0
        self._was_whole = True
        self._at_start = self._saved = self._at_eviction = self._look() or {}

    def save_running(self, ran: float) -> bool:
        number = self._number
        self._tree.suspend()
        try:
            is_done = self._save_if_whole()
        finally:
            self._tree.resume()
        self._tries = 0 if is_done else self._tries + 1
        if self._tries == _TRIES_BEFORE_NOTE:
            self._note(
                "its checkpoint could not be saved on time, as it was always being written; write it under another"
                " name and rename it, or exit with the checkpoint code"
            )
        self.due = ran + (self._saving["every"] if is_done else min(_FIRST_RETRY * 1.3**self._tries, _LONGEST_RETRY))
        self._tries = min(self._tries, 2 * _TRIES_BEFORE_NOTE)
        return self._number > number

    def is_asked_for(self) -> bool:
        return self._tree.status is not None and self._tree.status == self._saving["exit_code"]

    def save_at_exit(self, ran: float) -> None:
        listing = self._list()
        if not listing or listing == self._at_start:
            paths = " or ".join("any file" if path == CHANGED_FILES else repr(path) for path in self._saving["paths"])
            code = self._saving["exit_code"]
            raise _invalid(f"it exited with its checkpoint code, {code}, without having written {paths}")
        self._at_start, self.due = listing, ran + self._saving["every"]
        self._save(listing)

    def before_terminating(self) -> None:
        if not self._saving["at_eviction"]:
            return
        # A set may change just before it has been quiet for long enough, and then needs as long again.
        for_quiet = 2 * _QUIET_SECONDS * self._is_a_set(self._look() or {})
        deadline = time.monotonic() + _PATIENCE_AT_EVICTION + for_quiet
        self._tree.suspend()
        while not (is_whole := self._save_if_whole()) and time.monotonic() < deadline:
            self._tree.resume()
            time.sleep(_FIRST_RETRY)
            self._tree.suspend()
        self._was_whole, self._at_eviction = is_whole, self._look() or {}

    def after_terminating(self) -> None:
        if not (self._saving["at_eviction"] or self.is_asked_for()):
            return
        # A process that SIGTERM simply ended has written nothing since.
        listing = self._look() or {}
        if listing == self._at_eviction or not _total_size(listing):
            # A job that is saved at intervals has been told already.
            if _total_size(listing) and not self._was_whole and self.due == math.inf:
                self._note("nothing was saved, as its files were being written; close them, or catch SIGTERM")
            return
        if self._has_finished_writing():
            self._save(listing)
        else:
            self._note(
                f"what it wrote after SIGTERM was not saved, as its exit status was {self._tree.status}; exit with 0 or"
                " the checkpoint code once the checkpoint is whole"
            )

    def note_if_absent(self) -> None:
        with self._scratch.as_job():
            is_there = any(map(os.path.lexists, self._saving["paths"]))
        if self._saving["at_eviction"] and not (is_there or self._saved):
            paths = words.listing(map(repr, self._saving["paths"]), "or")
            self._note(f"nothing was saved, as it had written no {paths}; check the path given to --checkpoint")

    def _has_finished_writing(self) -> bool:
        """A program that gives up on SIGTERM, as a JVM does, flushes whatever part it had written by then."""
        if (status := self._tree.status) in (0, self._saving["exit_code"], -signal.SIGTERM):
            return True
        return self._was_whole and (status == 128 + signal.SIGTERM or status not in _SIGNAL_CODES)

    def _is_a_set(self, listing: _Listing) -> bool:
        return len(self._saving["paths"]) > 1 or self._saving["paths"][0] not in listing

    def _save_if_whole(self) -> bool:
        """False if it is worth trying again soon."""
        if not (listing := self._look()) or listing == self._saved:
            return True
        quiet_for = min(abs(time.time() - self._changed_at), time.monotonic() - self.resumed_at)
        if self._is_a_set(listing) and quiet_for < _QUIET_SECONDS:
            return False
        # A shell empties a file, and may close it, before the program that fills it has started.
        if not _total_size(listing):
            return False
        with self._scratch.as_job():
            real_paths = {real_path(path) for path in listing}
        if self._tree.is_writing(real_paths):
            return False
        self._save(listing)
        return True

    def _save(self, listing: _Listing) -> None:
        if listing == self._saved:
            return
        folder, files = self._next_folder(), []
        try:
            for at, (path, (_, size, _, mode)) in enumerate(listing.items()):
                self._scratch.copy_out(path, f"{folder}/{at}")
                files.append((path, self._scratch.copier.size_outside(size), bool(mode & stat.S_IXUSR)))
            add_transcripts(self._saving["transcripts"], self._scratch, self._spool, folder, files)
        except OSError as error:
            remove_quietly(folder)
            self._note(f"its checkpoint could not be saved: {error.strerror}")
            return
        self._saved = listing
        self._keep(files)

    def _look(self) -> _Listing | None:
        try:
            return self._list()
        except JobError as error:
            self._note(f"its checkpoint could not be saved: {error}")
            return None

    def _list(self) -> _Listing:
        with self._scratch.as_job():
            found = dict(self._entries())
        # A file that is renamed or removed shows only in its time of change, or in its folder's.
        self._changed_at = max((max(each.st_mtime, each.st_ctime) for each in found.values()), default=0.0)
        listing = {
            path: (status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)
            for path, status in found.items()
            if stat.S_ISREG(status.st_mode)
        }
        # Holes and links take no disk, but their copies would.
        if (size := _total_size(listing)) > (limit := self._saving["most_bytes"]) > 0:
            raise _invalid(
                f"a copy of the checkpoint takes {format_size(size)}, and the job's limit on disk is"
                f" {format_size(limit)}; ask for more with --disk"
            )
        return listing

    def _entries(self) -> Iterator[tuple[str, os.stat_result]]:
        paths = [path for path in self._saving["paths"] if path != CHANGED_FILES]
        try:
            if CHANGED_FILES in self._saving["paths"]:
                paths += changed_files(self._scratch)
                yield ".", os.stat(".")
            pending, count = [path for path in reversed(paths) if os.path.lexists(path)], 0
            while pending:
                if not self._scratch.contains(real_path(path := pending.pop())):
                    raise _invalid(f"{path!r} leads out of the job's folder")
                if (count := count + 1) > MAX_CHECKPOINT_FILES:
                    raise _invalid(f"the limit on a checkpoint is {MAX_CHECKPOINT_FILES:,} files; pack them in one")
                status = os.stat(clean_path(path))
                if stat.S_ISDIR(status.st_mode):
                    pending += [f"{path}/{name}" for name in sorted(os.listdir(path), reverse=True)]
                yield path, status
        except InvalidError as error:
            raise _invalid(str(error)) from None
        except OSError as error:
            raise _invalid(f"{error.filename!r} cannot be read: {error.strerror}") from None


def _total_size(listing: _Listing) -> int:
    return sum(size for _, size, _, _ in listing.values())


def _invalid(message: str) -> JobError:
    return JobError(Reason.CHECKPOINT_INVALID, message)
