"""Finds the files that a step names on this machine, gives each its path in the job's folder, and hashes them."""

import glob
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from idlegrid._http import CHUNK_BYTES
from idlegrid._progress import Advance, bytes_bar, in_parallel
from idlegrid._transfers import Content
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.paths import check_depth, clean_path, is_glob
from idlegrid_model.words import suggestion


class Source(NamedTuple):
    """A file that has not been hashed yet."""

    local: Path
    path: str
    size: int
    executable: bool
    may_grow: bool = False
    """No job names it, and it may be where this command's own output goes. It is taken as far as it was written."""

    def as_file(self, sha256: str) -> File:
        return File(self.path, sha256, self.size, self.executable)


class LocalFolder:
    """The folder that relative paths start from: the current one, or a workflow file's."""

    def __init__(self, base: Path) -> None:
        self._base = base

    def locate(self, text: str) -> Path:
        return self._base / _expand_home(text)

    def matches(self, text: str, pattern: str | None = None) -> list[str]:
        """A name that exists is itself, even with brackets in it. Otherwise `pattern`, or the text, is a glob."""
        pattern = pattern or text
        if text and os.path.lexists(self.locate(text)):
            return [text]
        if not is_glob(pattern):
            return []
        return sorted(set(glob.glob(_expand_home(pattern), root_dir=self._base, recursive=True)))

    def find(self, text: str, pattern: str | None = None) -> list[Source]:
        """The files of a file, folder or glob."""
        matches = self.matches(text, pattern)
        if not matches:
            raise self.missing(text)
        sources = [source for match in matches for source in walk(self.locate(match), self.job_path(match))]
        if not sources:
            raise InvalidError(f"there are no files in {text!r}")
        return list(dict.fromkeys(sources))

    def find_files(self, text: str, pattern: str | None = None) -> list[Source]:
        """Only the files among a glob's matches."""
        return [self.find_one(match) for match in self.matches(text, pattern) if not self.locate(match).is_dir()]

    def find_one(self, text: str) -> Source:
        local = self.locate(text)
        if not text or not os.path.lexists(local):
            raise self.missing(text)
        if local.is_dir():
            raise InvalidError(f"{text!r} is a folder, and a file is needed here")
        return next(walk(local, self.job_path(text)))

    def job_path(self, text: str) -> str:
        """Its relative path if it lies in this folder, or else its base name. The folder itself has none."""
        local = Path(os.path.abspath(self.locate(text)))
        for base in (Path(os.path.abspath(self._base)), self._base.resolve()):
            for spelling in _spellings(local):
                if spelling.is_relative_to(base):
                    return "/".join(spelling.relative_to(base).parts)
        return local.name

    def missing(self, text: str, *, suggest: bool = True) -> InvalidError:
        if text == "-":
            return InvalidError("a file is needed, and '-' does not stand for standard input; save it to a file first")
        local = self.locate(text)
        where = "" if os.path.isabs(_expand_home(text)) else f" in {os.path.abspath(self._base)}"
        if is_glob(text):
            return InvalidError(f"no file matches {text!r}{where}")
        try:
            hint = suggestion(local.name, os.listdir(local.parent) if suggest else ())
        except OSError:
            hint = ""
        return InvalidError(f"{text!r} does not exist{where}{hint}")


def _spellings(local: Path) -> Iterator[Path]:
    yield local
    # An absolute path may reach the folder through a link, as $PWD often does.
    yield local.parent.resolve() / local.name


def _expand_home(text: str) -> str:
    return os.path.expanduser(text) if text.startswith("~/") else text


def walk(local: Path, path: str, above: tuple[tuple[int, int], ...] = ()) -> Iterator[Source]:
    """A file, or all the files in a folder, in order. Links are followed, since the worker has nothing to link to."""
    if local.is_symlink() and not os.path.exists(local):
        raise InvalidError(f"{str(local)!r} is a link to {os.readlink(local)!r}, which does not exist")
    status = local.stat()
    if stat.S_ISREG(status.st_mode):
        yield Source(local, clean_path(path), status.st_size, bool(status.st_mode & stat.S_IXUSR))
    elif not stat.S_ISDIR(status.st_mode):
        raise InvalidError(f"{str(local)!r} is a pipe, socket or device; only files and folders can be sent")
    elif (identity := (status.st_dev, status.st_ino)) in above:
        raise InvalidError(f"{str(local)!r} is a link to a folder that contains it")
    else:
        check_depth(path)
        for name in sorted(os.listdir(local)):
            yield from walk(local / name, f"{path}/{name}" if path else name, (*above, identity))


class Hashed:
    """Each file is read once, however many steps and jobs name it. Times are never trusted to show a change."""

    def __init__(self, sources: Iterable[Source], *, progress: bool) -> None:
        distinct = {source.local: source for source in sources}
        self._hashes: dict[Path, str] = {}
        if distinct:
            with bytes_bar(progress, "hashing", sum(source.size for source in distinct.values())) as bar:
                in_parallel(self._hash, list(distinct.values()), bar)
        self.contents = {self._hashes[local]: Content(local, source.size) for local, source in distinct.items()}

    def files(self, sources: Iterable[Source]) -> list[File]:
        return [source.as_file(self._hashes[source.local]) for source in sources]

    def _hash(self, source: Source, advance: Advance) -> None:
        digest = hashlib.sha256()
        try:
            with source.local.open("rb", buffering=0) as file:
                wanted = source.size + (not source.may_grow)
                while chunk := file.read(min(CHUNK_BYTES, wanted - file.tell())):
                    digest.update(chunk)
                    advance(len(chunk))
                size = file.tell()
        except OSError as error:
            raise InvalidError(f"cannot read {str(source.local)!r}: {error.strerror}") from None
        if size != source.size:
            raise InvalidError(f"{str(source.local)!r} changed while it was being read; try again when it is complete")
        self._hashes[source.local] = digest.hexdigest()
