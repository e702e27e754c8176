"""The files on this machine, as the reader of workflows sees them, and their hashes."""

import glob
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from idlegrid._display.progress import Advance, bytes_bar, in_parallel
from idlegrid._files.transfers import Content
from idlegrid._network.http import CHUNK_BYTES
from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import check_depth, clean_path
from idlegrid_workflows import disks
from idlegrid_workflows.disks import Source
from idlegrid_workflows.folders import Folder


class LocalDisk:
    can_be_mounted = True

    def __init__(self, *, progress: bool = False) -> None:
        self._progress = progress

    def expand_home(self, text: str) -> str:
        return os.path.expanduser(text) if text.startswith("~/") else text

    def normal(self, local: PurePath) -> Path:
        return Path(os.path.abspath(local))

    def resolved(self, local: PurePath) -> Path:
        return Path(local).resolve()

    def name_from(self, base: PurePath, local: PurePath) -> str:
        return str(Path(local).absolute())

    def where(self, base: PurePath, text: str) -> str:
        return "" if os.path.isabs(self.expand_home(text)) else f" in {os.path.abspath(base)}"

    def exists(self, local: PurePath) -> bool:
        return os.path.lexists(local)

    def is_file(self, local: PurePath) -> bool:
        return os.path.isfile(local)

    def is_folder(self, local: PurePath) -> bool:
        return Path(local).is_dir()

    def is_same(self, one: PurePath, other: PurePath) -> bool:
        return os.path.samefile(one, other)

    def names_in(self, folder: PurePath) -> list[str]:
        return os.listdir(folder)

    def glob(self, base: PurePath, pattern: str) -> list[str]:
        return glob.glob(pattern, root_dir=base, recursive=True)

    def walk(self, local: PurePath, path: str) -> Iterator[Source]:
        return walk(Path(local), path)

    def read(self, local: PurePath) -> bytes:
        return Path(local).read_bytes()

    def hashes(self, sources: Sequence[Source]) -> dict[PurePath, str]:
        """Times are never trusted to show a change."""
        hashes: dict[PurePath, str] = {}

        def note(source: Source, advance: Advance) -> None:
            hashes[source.local] = _hash(source, advance)

        with bytes_bar(self._progress, "hashing", sum(source.size for source in sources)) as bar:
            in_parallel(note, sources, bar)
        return hashes

    def is_archive(self, local: PurePath) -> bool:
        from idlegrid_workflows.archives import is_archive

        with open(local, "rb") as file:
            return is_archive(file)

    def archive_holds(self, archive: PurePath, path: str, otherwise: PurePath) -> bool:
        from idlegrid_workflows.archives import holds

        with open(archive, "rb") as file:
            return holds(file, str(archive), path)

    def is_on_path(self, program: str) -> bool:
        return shutil.which(program) is not None


class LocalFolder(Folder):
    def __init__(self, base: Path) -> None:
        super().__init__(LocalDisk(), base)


class Hashed(disks.Hashed):
    def __init__(self, sources: Iterable[Source], *, progress: bool) -> None:
        super().__init__(sources, LocalDisk(progress=progress))
        self.contents = contents_of(self.sources)


def contents_of(sources: Mapping[str, Source]) -> dict[str, Content]:
    return {sha256: Content(Path(source.local), source.size) for sha256, source in sources.items()}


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


def _hash(source: Source, advance: Advance) -> str:
    digest = hashlib.sha256()
    try:
        with open(source.local, "rb", buffering=0) as file:
            wanted = source.size + (not source.may_grow)
            while chunk := file.read(min(CHUNK_BYTES, wanted - file.tell())):
                digest.update(chunk)
                advance(len(chunk))
            size = file.tell()
    except OSError as error:
        raise InvalidError(f"cannot read {str(source.local)!r}: {error.strerror}") from None
    if size != source.size:
        raise InvalidError(f"{str(source.local)!r} changed while it was being read; try again when it is complete")
    return digest.hexdigest()
