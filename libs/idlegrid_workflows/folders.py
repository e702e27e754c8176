"""Finds the files that a step names, and gives each its path in the job's folder."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import is_glob
from idlegrid_model.words import suggestion
from idlegrid_workflows.disks import Disk, Source

CURRENT = PurePath()


class Folder:
    """The folder that relative paths start from: the current one, or a workflow file's."""

    def __init__(self, disk: Disk, base: PurePath = CURRENT) -> None:
        self.disk = disk
        self.base = base

    def locate(self, text: str) -> PurePath:
        return self.base / self.disk.expand_home(text)

    def has(self, text: str) -> bool:
        return self.disk.exists(self.locate(text))

    def has_file(self, text: str) -> bool:
        return self.disk.is_file(self.locate(text))

    def matches(self, text: str, pattern: str | None = None) -> list[str]:
        """A name that exists is itself, even with brackets in it. Otherwise `pattern`, or the text, is a glob."""
        pattern = pattern or text
        if text and self.has(text):
            return [text]
        if not is_glob(pattern):
            return []
        return sorted(set(self.disk.glob(self.base, self.disk.expand_home(pattern))))

    def find(self, text: str, pattern: str | None = None) -> list[Source]:
        """The files of a file, folder or glob."""
        matches = self.matches(text, pattern)
        if not matches:
            raise self.missing(text)
        sources = [source for match in matches for source in self.disk.walk(self.locate(match), self.job_path(match))]
        if not sources:
            raise InvalidError(f"there are no files in {text!r}")
        return list(dict.fromkeys(sources))

    def find_files(self, text: str, pattern: str | None = None) -> list[Source]:
        """Only the files among a glob's matches."""
        matches = self.matches(text, pattern)
        return [self.find_one(match) for match in matches if not self.disk.is_folder(self.locate(match))]

    def find_one(self, text: str) -> Source:
        local = self.locate(text)
        if not text or not self.disk.exists(local):
            raise self.missing(text)
        if self.disk.is_folder(local):
            raise InvalidError(f"{text!r} is a folder, and a file is needed here")
        return next(self.disk.walk(local, self.job_path(text)))

    def job_path(self, text: str) -> str:
        """Its relative path if it lies in this folder, or else its base name. The folder itself has none."""
        local = self.disk.normal(self.locate(text))
        for base in (self.disk.normal(self.base), self.disk.resolved(self.base)):
            for spelling in self._spellings(local):
                if spelling.is_relative_to(base):
                    return "/".join(spelling.relative_to(base).parts)
        return local.name

    def missing(self, text: str, *, suggest: bool = True) -> InvalidError:
        if text == "-":
            return InvalidError("a file is needed, and '-' does not stand for standard input; save it to a file first")
        local, where = self.locate(text), self.disk.where(self.base, text)
        if is_glob(text):
            return InvalidError(f"no file matches {text!r}{where}")
        try:
            hint = suggestion(local.name, self.disk.names_in(local.parent) if suggest else ())
        except OSError:
            hint = ""
        return InvalidError(f"{text!r} does not exist{where}{hint}")

    def _spellings(self, local: PurePath) -> Iterator[PurePath]:
        yield local
        # An absolute path may reach the folder through a link, as $PWD often does.
        yield self.disk.resolved(local.parent) / local.name


def common_folder(folders: Sequence[PurePath]) -> PurePath:
    """The deepest that is or has them all."""
    common = folders[0]
    for folder in folders:
        if folder.anchor != common.anchor:
            raise InvalidError("its files must be on one drive")
        while not folder.is_relative_to(common):
            common = common.parent
    return common
