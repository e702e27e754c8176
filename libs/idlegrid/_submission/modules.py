"""A module's build, from a program, a folder, an archive or an environment's file."""

import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from idlegrid._submission.local_files import Hashed, LocalDisk, LocalFolder, walk
from idlegrid._transfers import Content
from idlegrid_model.errors import InvalidError
from idlegrid_model.modules import Build
from idlegrid_model.platforms import this_platform
from idlegrid_workflows.origins import Origin

StrPath = str | os.PathLike[str]


@contextmanager
def packed_build(
    path: StrPath | None,
    *,
    environment: StrPath | None = None,
    python: str | None = None,
    platform: str | None = None,
    progress: bool,
) -> Iterator[tuple[Build, dict[str, Content]]]:
    """The build, and the content to upload for it, which lasts until the block ends."""
    local = _locate(path, environment, python)
    with tempfile.TemporaryDirectory(prefix="idlegrid-") as scratch:
        if environment is not None:
            from idlegrid._environments import pack_environment

            try:
                local = pack_environment(local, platform or this_platform(), python, Path(scratch), progress=progress)
            except OSError as error:
                raise InvalidError(f"cannot put the environment together in {scratch}: {error}") from None
        with Origin().at():
            if local.is_dir():
                local = _pack(local, Path(scratch, "module.tar"))
            source = next(walk(local, local.name))
            archive = LocalDisk().is_archive(local)
        hashed = Hashed([source], progress=progress)
        [file] = hashed.files([source._replace(executable=not archive)])
        yield Build(file, archive, environment is not None), hashed.contents


def _locate(path: StrPath | None, environment: StrPath | None, python: str | None) -> Path:
    given = [os.fspath(each) for each in (path, environment) if each is not None]
    if len(given) != 1:
        raise InvalidError("give either a program, folder or archive, or an environment's file (--from FILE)")
    if environment is None and python is not None:
        raise InvalidError("--python chooses an environment's Python, so it needs --from FILE")
    here = LocalFolder(Path())
    local = here.locate(given[0])
    if not given[0] or not os.path.lexists(local):
        raise here.missing(given[0])
    if environment is None and local.name in ("environment.yml", "environment.yaml", "requirements.txt"):
        raise InvalidError(f"{given[0]!r} is not a program; for the packages that it lists, write --from before it")
    return Path(local)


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
            with open(source.local, "rb") as file:
                tar.addfile(member, file)
    return archive
