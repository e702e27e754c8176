"""What reading a workflow needs of the outside world."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple, Protocol

from idlegrid_model.files import File


class Source(NamedTuple):
    """A file that has not been hashed yet."""

    local: PurePath
    path: str
    size: int
    executable: bool
    may_grow: bool = False
    """No job names it, and it may be where this command's own output goes. It is taken as far as it was written."""

    def as_file(self, sha256: str) -> File:
        return File(self.path, sha256, self.size, self.executable)


class Disk(Protocol):
    """The submitter's own in a client, and a request's list of files in the api. Failures are OSError."""

    can_be_mounted: bool

    def expand_home(self, text: str) -> str: ...

    def normal(self, local: PurePath) -> PurePath:
        """Spelt so that places can be compared, by its text alone."""

    def resolved(self, local: PurePath) -> PurePath:
        """Likewise, with links followed."""

    def name_from(self, base: PurePath, local: PurePath) -> str:
        """A text that leads there from that folder."""

    def where(self, base: PurePath, text: str) -> str:
        """The words that follow `does not exist`, for what was looked for from that folder."""

    def exists(self, local: PurePath) -> bool:
        """A broken link does."""

    def is_file(self, local: PurePath) -> bool: ...

    def is_folder(self, local: PurePath) -> bool: ...

    def is_same(self, one: PurePath, other: PurePath) -> bool: ...

    def names_in(self, folder: PurePath) -> Iterable[str]: ...

    def glob(self, base: PurePath, pattern: str) -> Iterable[str]:
        """As the standard library's, with `**`."""

    def walk(self, local: PurePath, path: str) -> Iterator[Source]:
        """A file, or all the files in a folder, in order. `path` is its place in the job's folder."""

    def read(self, local: PurePath) -> bytes: ...

    def hashes(self, sources: Sequence[Source]) -> dict[PurePath, str]: ...

    def is_archive(self, local: PurePath) -> bool: ...

    def archive_holds(self, archive: PurePath, path: str, otherwise: PurePath) -> bool:
        """`otherwise` is the file that is meant if it does not."""

    def is_on_path(self, program: str) -> bool:
        """Whether it is a usual program, as far as can be told here."""


class Hashed:
    """Each file is hashed once, however many steps and jobs name it."""

    def __init__(self, sources: Iterable[Source], disk: Disk) -> None:
        distinct = {source.local: source for source in sources}
        self._hashes = disk.hashes(list(distinct.values())) if distinct else {}
        self.sources = {self._hashes[local]: source for local, source in distinct.items()}
        """By hash."""

    def files(self, sources: Iterable[Source]) -> list[File]:
        return [source.as_file(self._hashes[source.local]) for source in sources]
