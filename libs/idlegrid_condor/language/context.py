"""What the reading of one submit description goes by: its folder, its warnings, and the work that it may take."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from idlegrid_condor.folders import Folder, MissingError
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.text import decode
from idlegrid_model.transfers import locate
from idlegrid_model.words import shortened

# A unit of work is about two microseconds, or 32 characters of text.
TOO_MUCH_WORK = "this takes more work than the limit on reading one submit file allows; split it"
CHARACTERS_PER_UNIT = 32
_UNITS_TO_BEGIN = 300_000
_UNITS_PER_JOB = 60
_FILE_BYTES_PER_UNIT = 128
_MOST_WARNINGS = 100


class Context:
    def __init__(self, folder: Folder, dir: str, most_listed: int) -> None:
        self.folder = folder
        self.dir = dir
        self.most_listed = most_listed
        self.found: dict[str, bool] = {}
        self._listed = 0
        self._units = _UNITS_TO_BEGIN + _UNITS_PER_JOB * most_listed
        self._warnings: dict[str, str] = {}

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings.values())

    def warn(self, place: str, message: str, topic: str = "") -> None:
        """Once for each topic, which by default is the message."""
        if len(self._warnings) < _MOST_WARNINGS:
            self._warnings.setdefault(topic or message, f"{place}: {message}")

    def spend(self, units: int) -> None:
        self._units -= units
        if self._units < 0:
            raise TooLargeError(TOO_MUCH_WORK)

    def can_list(self, jobs: int) -> bool:
        return self._listed + jobs <= self.most_listed

    def count_listed(self, jobs: int) -> None:
        if not self.can_list(jobs):
            raise TooLargeError(
                f"the limit on jobs that are listed one by one is {self.most_listed:,}; `queue N` may have more,"
                " if they differ only by a plain $(Process) in arguments, environment and file names"
            )
        self._listed += jobs

    def path(self, *typed: str) -> str:
        return locate(self.folder.root, self.dir, *typed)

    def name_of(self, typed: str) -> str:
        """For messages."""
        return posixpath.normpath(posixpath.join(self.dir, typed))

    def text_of(self, typed: str) -> str:
        name = self.name_of(typed)
        if (data := self.folder.read(self.path(typed))) is None:
            raise MissingError(f"there is no file {shortened(name)}")
        self.spend(50 + len(data) // _FILE_BYTES_PER_UNIT)

        def warn(warning: str) -> None:
            place, _, message = warning.partition(": ")
            self.warn(place, message, topic=name)

        return decode(data, name, warn)


def is_on_windows(folder: Folder) -> bool:
    return folder.root[2:3] == ":"


def placed(place: str, error: InvalidError) -> InvalidError:
    """Of the same kind, since a `MissingError` means something to the caller."""
    return type(error)(f"{place}: {error}")


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise placed(place, error) from None
