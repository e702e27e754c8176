"""Just enough of ZIP and tar to check what a worker will be asked to unpack."""

import posixpath
import tarfile
import zipfile
import zlib
from pathlib import Path

from idlegrid_model.errors import InvalidError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


def is_archive(path: Path) -> bool:
    try:
        return _is_zip(path) or tarfile.is_tarfile(path)
    except _DAMAGE:
        return False


def holds(archive: Path, path: str) -> bool:
    try:
        if _is_zip(archive):
            with zipfile.ZipFile(archive) as zipped:
                return path in map(posixpath.normpath, zipped.namelist())
        with tarfile.open(archive) as tar:
            return any(posixpath.normpath(member.name) == path for member in tar)
    except _DAMAGE as error:
        raise InvalidError(f"the archive {str(archive)!r} is damaged: {error}") from None


def _is_zip(path: Path) -> bool:
    """A program with a ZIP appended to it is a program."""
    with path.open("rb") as file:
        return file.read(2) == b"PK" and zipfile.is_zipfile(file)
