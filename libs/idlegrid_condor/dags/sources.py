"""The files of one DAG, as they are read: within bounds, and with one warning of each kind."""

import posixpath
import re
from functools import partial
from typing import NamedTuple

from idlegrid_condor.dags.syntax import FORMS, IGNORED, KEYWORDS, REFUSED, Statement, Words, statements
from idlegrid_condor.folders import Folder, MissingError
from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.limits import MIB
from idlegrid_model.text import decode
from idlegrid_model.transfers import is_outside, locate
from idlegrid_model.units import format_size
from idlegrid_model.words import shortened, suggestion

MAX_DEPTH = 50
"""Splices and includes inside each other."""

MAX_WRITTEN_OUT = 64 * MIB
"""A DAG's text, if its splices, includes, edges and ALL_NODES were written out."""

# What anything counts for besides its text, so that the bound on size is one on time too.
_OVERHEAD = 48
_FILE_OVERHEAD = 1000
_PIECE_OVERHEAD = 16
_MOST_WARNINGS = 100


class Trail(NamedTuple):
    """How a file was reached."""

    dir: str
    """What its paths are relative to."""

    via: str = ""
    """The places that lead to it, as the start of a message."""

    files: tuple[tuple[str, str], ...] = ()
    """Those that are open, as `dir` and name."""


class Sources:
    def __init__(self, folder: Folder, most_written_out: int) -> None:
        self.folder = folder
        self._most = most_written_out
        self.warnings: dict[str, str] = {}
        self._size = 0

    def warn(self, place: str, message: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.setdefault(message, f"{place}: {message}")

    def charge(self, characters: int, times: int = 1) -> None:
        self._size += (characters + _OVERHEAD) * times
        if self._size > self._most:
            raise TooLargeError(
                "with its splices, includes, edges and ALL_NODES written out, the DAG passes the limit of"
                f" {format_size(self._most)}; let one node queue many jobs"
            )

    def within(self, dir: str, typed: str) -> str:
        """A path as it is from the root. One that lies outside stays as it was typed."""
        path = locate(self.folder.root, dir, typed)
        return posixpath.normpath(posixpath.join(dir, typed)) if is_outside(path) else path

    def text(self, name: str, via: str) -> str:
        if (data := self.folder.read(locate(self.folder.root, name))) is None:
            raise MissingError(f"{via}there is no file {name!r}")
        with naming(via or f"{name}: "):
            self.charge(len(data) + _FILE_OVERHEAD + _PIECE_OVERHEAD * sum(map(data.count, b"\r\n=$")))
        with naming(via):
            return decode(data, name, partial(self.warnings.__setitem__, name))

    def statements(self, file: str, trail: Trail) -> list[tuple[Statement, Trail]]:
        """Those that mean something here, with the included ones in their places."""
        name = self.within(trail.dir, file)
        if (trail.dir, name) in trail.files:
            cycle = [each for _, each in trail.files[trail.files.index((trail.dir, name)) :]]
            raise InvalidError(f"{trail.via}files contain each other in a cycle: {' -> '.join([*cycle, name])}")
        if len(trail.files) >= MAX_DEPTH:
            raise TooLargeError(f"{trail.via}the limit on splices and includes inside each other is {MAX_DEPTH}")
        trail = trail._replace(files=(*trail.files, (trail.dir, name)))
        found = []
        for statement in statements(self.text(name, trail.via), name, trail.via):
            with naming(via := f"{statement.place}: "):
                self.charge(len(via))
                if not self._is_understood(statement):
                    continue
                included = _only_path(statement) if statement.keyword == "INCLUDE" else None
            found += [(statement, trail)] if included is None else self.statements(included, trail._replace(via=via))
        return found

    def warn_of_rescue(self, name: str) -> None:
        folder, base = posixpath.split(locate(self.folder.root, name))
        pattern = re.compile(re.escape(base) + r"\.rescue[0-9]{3}")
        if rescue := max(filter(pattern.fullmatch, self.folder.entries(folder) or ()), default=None):
            self.warn(
                f"{posixpath.join(posixpath.dirname(name), rescue)}:1",
                f"this rescue file is not read, so every node runs; to leave nodes out, copy its DONE lines to {name}",
            )

    def _is_understood(self, statement: Statement) -> bool:
        keyword = statement.keyword
        if keyword in REFUSED:
            raise InvalidError(f"{keyword} is not supported: {REFUSED[keyword]}")
        if keyword in IGNORED:
            self.warn(statement.place, f"{keyword} is ignored: {IGNORED[keyword]}")
        elif keyword not in FORMS:
            hint = suggestion(shortened(keyword).upper(), KEYWORDS.values())
            raise InvalidError(f"{shortened(keyword)!r} is not a keyword of DAG files{hint}")
        return keyword in FORMS


def _only_path(statement: Statement) -> str:
    words = Words(statement)
    path = words.path("the file")
    words.end()
    return path
