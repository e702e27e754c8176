"""Just enough of ZIP and tar to check what a worker will be asked to unpack."""

import posixpath
import tarfile
import zipfile
import zlib
from typing import BinaryIO

from idlegrid_model.errors import InvalidError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


def is_archive(file: BinaryIO) -> bool:
    try:
        return _is_zip(file) or tarfile.is_tarfile(file)
    except _DAMAGE:
        return False


def holds(archive: BinaryIO, name: str, path: str) -> bool:
    try:
        if _is_zip(archive):
            with zipfile.ZipFile(archive) as zipped:
                return path in map(posixpath.normpath, zipped.namelist())
        with tarfile.open(fileobj=archive) as tar:
            return any(posixpath.normpath(member.name) == path for member in tar)
    except _DAMAGE as error:
        raise InvalidError(f"the archive {name!r} is damaged: {error}") from None


def _is_zip(file: BinaryIO) -> bool:
    """A program with a ZIP appended to it is a program."""
    found = file.read(2) == b"PK" and zipfile.is_zipfile(file)
    file.seek(0)
    return found
