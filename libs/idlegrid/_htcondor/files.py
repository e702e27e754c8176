"""HTCondor's submit and DAG files on this machine's disk. Their readers are imported only when one is met."""

import logging
import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from idlegrid_condor.folders import MissingError, Reading
from idlegrid_model.errors import InvalidError
from idlegrid_model.placeholders import fill
from idlegrid_model.sweeps import sweep_of
from idlegrid_model.transfers import absolute_path, locate

log = logging.getLogger("idlegrid")

Kind = Literal["submit", "dag"]

_SUFFIXES: dict[str, Kind] = {".sub": "submit", ".submit": "submit", ".condor": "submit", ".dag": "dag"}
_STEPS_KEY = re.compile(rb'(?m)^steps\s*:|"steps"\s*:')


class DiskFolder:
    """A submit folder. It notes what it was asked, since a coordinator must later be able to give the same answers."""

    def __init__(self, base: Path) -> None:
        self.base = Path(os.path.realpath(base))
        self._root = root_of(self.base)
        self.files_read: dict[str, bytes] = {}
        self.folders_listed: dict[str, Mapping[str, bool]] = {}
        self.variables_asked: dict[str, str] = {}

    @property
    def root(self) -> str:
        return self._root

    def local(self, path: str) -> Path:
        return local_path(self._root, path)

    def path_of(self, local: Path) -> str:
        """The folder path of a file, which is relative to the current folder or absolute."""
        return locate(self._root, root_of(Path(os.path.realpath(local.parent), local.name)))

    def check_way(self, typed: str) -> None:
        """Of a path with `..`."""
        if os.path.realpath(self.base / typed) != os.path.realpath(self.local(locate(self._root, typed))):
            real = os.path.realpath(self.base / typed)
            raise InvalidError(f"{typed!r} goes up from a link, which the grid cannot follow; write it as {real!r}")

    def read(self, path: str) -> bytes | None:
        if path not in self.files_read:
            if not os.path.isfile(local := self.local(path)):
                return None
            try:
                self.files_read[path] = local.read_bytes()
            except OSError as error:
                raise InvalidError(f"cannot read {str(local)!r}: {error.strerror}") from None
        return self.files_read[path]

    def entries(self, path: str) -> Mapping[str, bool] | None:
        if path not in self.folders_listed:
            try:
                with os.scandir(self.local(path)) as found:
                    self.folders_listed[path] = {each.name: os.path.isdir(each) for each in found}
            except (OSError, ValueError):
                return None
        return self.folders_listed[path]

    def variable(self, name: str) -> str | None:
        if (value := os.environ.get(name)) is None:
            return None
        # Bytes that are not UTF-8 could not be sent.
        return self.variables_asked.setdefault(name, value.encode(errors="replace").decode())

    def variable_names(self) -> list[str]:
        return [name for name in os.environ if name.isprintable()]


class CondorFile(NamedTuple):
    kind: Kind
    folder: DiskFolder
    reading: Reading


def root_of(local: Path) -> str:
    """An absolute path, spelt as `SharedFolder.root` is."""
    return "/" + local.as_posix().removeprefix("/")


def local_path(root: str, path: str) -> Path:
    """Where a folder path is on this machine."""
    absolute = absolute_path(root, path)
    return Path(absolute[1:] if os.name == "nt" and absolute[2:3] == ":" else absolute)


def kind_of_file(path: Path) -> Kind | None:
    """By its content. Failing that by its extension, so that a broken file gets the error of the right reader."""
    from idlegrid_condor.recognition import kind_of

    suggested = _SUFFIXES.get(path.suffix.lower())
    try:
        # A pipe can be read only once.
        data = path.read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return suggested
    return kind_of(data) or (None if _STEPS_KEY.search(data) else suggested)


def open_condor(path: Path, variables: Mapping[str, str], kind: Kind | None = None) -> CondorFile:
    """Its paths start at the current folder, as in HTCondor; or at its own, if what it runs is only there."""
    kind = kind or kind_of_file(path) or "submit"
    if not os.path.isfile(path):
        fault = "it is not a file" if os.path.exists(path) else "there is no such file"
        raise InvalidError(f"cannot read {str(path)!r}: {fault}")
    if variables and kind == "dag":
        raise InvalidError(f"{path} is a DAG, which takes no NAME=VALUE; give its nodes values with VARS ALL_NODES")
    try:
        here = _read(kind, DiskFolder(Path()), str(path), variables)
    except MissingError:
        if beside := _read_beside(kind, path, variables):
            return beside
        raise
    if not _has_what_it_runs(here):
        return _read_beside(kind, path, variables) or here
    typed = _first_to_run(here)
    if typed and os.path.isfile(other := path.parent / typed) and not os.path.samefile(other, typed):
        log.warning("as in HTCondor, paths start at the current folder, so this runs %s and not %s", typed, other)
    return here


def _read(kind: Kind, folder: DiskFolder, file: str, variables: Mapping[str, str]) -> CondorFile:
    if kind == "dag":
        from idlegrid_condor.dag import read_dag

        return CondorFile(kind, folder, read_dag(folder, file))
    from idlegrid_condor.submit import read_submit

    return CondorFile(kind, folder, read_submit(folder, file, vars=variables))


def _read_beside(kind: Kind, path: Path, variables: Mapping[str, str]) -> CondorFile | None:
    if not os.path.samefile(path.parent, Path()):
        with suppress(MissingError):
            if _has_what_it_runs(beside := _read(kind, DiskFolder(path.parent), path.name, variables)):
                log.warning("what %s needs is not in the current folder, so its paths start at %s", path, path.parent)
                return beside
    return None


def _has_what_it_runs(file: CondorFile) -> bool:
    return (typed := _first_to_run(file)) is None or os.path.isfile(file.folder.local(locate(file.folder.root, typed)))


def _first_to_run(file: CondorFile) -> str | None:
    """Its first executable, or its first node's file."""
    for step in file.reading.workflow.steps.values():
        if step.node is not None and (named := step.node.submit or step.node.dag):
            return posixpath.join(step.node.dir, named)
        if step.transfer is not None and step.transfer.program is not None and (sweep := sweep_of(step)):
            return fill(step.transfer.program, step.values | sweep.values(0))
    return None
