"""The local folder that a shared folder's files come back to."""

import os
from collections.abc import Iterator
from pathlib import Path

from idlegrid._errors import OVERWRITE_OPTION, TO_OPTION
from idlegrid._files.fetch import Found, Placement, check_plain, compare, obstacle_at
from idlegrid._htcondor.event_logs import Story, news
from idlegrid._htcondor.files import local_path, root_of
from idlegrid._htcondor.places import Places
from idlegrid._receipts import Receipt
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.paths import windows_fault
from idlegrid_model.transfers import OUTSIDE, is_outside, typed_path
from idlegrid_model.words import listing


class SubmitFolder:
    """Where folder paths are written. Links are followed, wherever they lead: they are the user's own."""

    def __init__(self, default: Path, receipt: Receipt | None, overwrite: bool) -> None:
        self.receipt = receipt or Receipt(root=root_of(Path(os.path.realpath(default))))
        self._base = local_path(receipt.root, "") if receipt else default
        if os.path.lexists(self._base) and not self._base.is_dir():
            raise InvalidError(f"{str(self._base)!r} is not a folder")
        if receipt and not self._base.is_dir():
            raise InvalidError(
                f"the folder that this was submitted from, {self._base}, is gone; name another with {TO_OPTION}"
            )
        if receipt and os.path.samefile(self._base, default):
            self._base = default
        self._places = Places(self.receipt.places)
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
        if found is Found.ANOTHER_FILE and not self._overwrite and self._is_users(file):
            self._edited.append(str(self.paths.pop()))
            return None
        return Placement(file, target, Found.ANOTHER_FILE)

    def note(self, file: File) -> None:
        """It is here as the grid has it."""
        self.receipt.fetched[file.path] = file.sha256
        if file.path in self.receipt.sent:
            self.receipt.sent[file.path] = file.sha256

    def remove(self, path: str) -> None:
        """What a script has deleted goes here too, if it is as it was fetched and was never the user's."""
        fetched, target = self.receipt.fetched.pop(path), self._base / path
        if path in self.receipt.sent or is_outside(path) or not target.is_file():
            return
        if compare(File(path, fetched, target.stat().st_size), target) is Found.THE_SAME:
            target.unlink()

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
        with target.open("a+b") as file:
            file.seek(0)
            file.write(news(file.read(), stories))
        self.receipt.event_logs.add(path)

    def warnings(self) -> Iterator[str]:
        if self._edited:
            edited = listing(self._edited)
            yield f"left, since no job has seen it as it is here: {edited}; {OVERWRITE_OPTION} replaces it"
        if self._strays:
            yield (
                f"what belongs outside the submit folder is under {self._base / OUTSIDE}: {listing(self._strays)}."
                f" It goes to its own place only without {TO_OPTION},"
                " and if the files submitted from here named that place"
            )

    def _is_users(self, file: File) -> bool:
        """Of a file that differs here: the grid has no news of it, or a script wrote it without having been sent it."""
        known = {each[file.path] for each in (self.receipt.fetched, self.receipt.sent) if file.path in each}
        is_hidden = not is_outside(file.path) and any(name.startswith(".") for name in file.path.split("/"))
        return file.sha256 in known if known else self.receipt.has_everything and is_hidden

    def _local(self, path: str) -> Path:
        if is_outside(path):
            if path in self._places:
                return local_path(self.receipt.root, path)
            self._strays.append(typed_path(path))
        return self._base / path

    def _target(self, path: str) -> Path | None:
        """With links resolved. One that was an input is replaced instead, since it may lead to what others share."""
        local = self._local(path)
        is_input = path in self.receipt.sent
        target = Path(os.path.realpath(local.parent), local.name) if is_input else Path(os.path.realpath(local))
        fault = windows_fault(local.name if is_outside(path) else path) if os.name == "nt" else None
        if (os.path.exists(target) and not (target.is_file() or target.is_dir())) or target.parent == Path("/dev"):
            return None
        if fault := fault or obstacle_at(target):
            self.conflicts[path] = fault
            return None
        self.paths.append(local)
        return target
