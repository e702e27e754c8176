"""A module's build, from a program, a folder or an archive."""

import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from idlegrid._submission.archives import is_archive
from idlegrid._submission.local_files import Hashed, LocalFolder, walk
from idlegrid._submission.origins import Origin
from idlegrid._transfers import Content
from idlegrid_model.errors import InvalidError
from idlegrid_model.modules import Build


@contextmanager
def packed_build(path: str | os.PathLike[str], *, progress: bool) -> Iterator[tuple[Build, dict[str, Content]]]:
    """The build, and the content to upload for it, which lasts until the block ends."""
    here = LocalFolder(Path())
    local = here.locate(os.fspath(path))
    if not os.fspath(path) or not os.path.lexists(local):
        raise here.missing(os.fspath(path))
    with tempfile.TemporaryDirectory(prefix="idlegrid-") as scratch:
        with Origin().at():
            if local.is_dir():
                local = _pack(local, Path(scratch, "module.tar"))
            source = next(walk(local, local.name))
            archive = is_archive(local)
        hashed = Hashed([source], progress=progress)
        yield Build(hashed.files([source._replace(executable=not archive)])[0], archive), hashed.contents


def _pack(folder: Path, archive: Path) -> Path:
    """Without times or owners, so that the same files always give the same hash."""
    sources = list(walk(folder, ""))
    if not sources:
        raise InvalidError(f"there are no files in {str(folder)!r}")
    with tarfile.open(archive, "w") as tar:
        for source in sources:
            member = tarfile.TarInfo(source.path)
            member.size = source.size
            member.mode = 0o755 if source.executable else 0o644
            with source.local.open("rb") as file:
                tar.addfile(member, file)
    return archive
