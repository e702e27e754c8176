"""A module's build, from a program, a folder, an archive or an environment's file."""

import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idlegrid._arguments import StrPath
from idlegrid._files.transfers import Content
from idlegrid._submission.local_files import Hashed, LocalDisk, LocalFolder, walk
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.modules import Build
from idlegrid_model.platforms import WASM, parse_build_platform, this_platform
from idlegrid_model.wasi import MAGIC, check_command
from idlegrid_model.wasm import SUFFIX
from idlegrid_workflows.origins import Origin

_FROM = "--from FILE, or in Python environment=FILE"


def platform_of_build(path: StrPath | None, given: str | None) -> str:
    """By default this machine's, unless the build is one WebAssembly file."""
    if given is not None:
        return parse_build_platform(given)
    local = None if path is None else Path(LocalFolder(Path()).locate(os.fspath(path)))
    return (
        WASM
        if local is not None and (local.suffix == SUFFIX or _is_wasm(local)) and local.is_file()
        else this_platform()
    )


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
    if platform == WASM and environment is not None:
        raise InvalidError(f"an environment cannot be a build for {WASM}; give a {SUFFIX} file")
    with tempfile.TemporaryDirectory(prefix="idlegrid-") as scratch:
        if environment is not None:
            from idlegrid._environments import pack_environment

            try:
                local = pack_environment(local, platform or this_platform(), python, Path(scratch), progress=progress)
            except OSError as error:
                raise InvalidError(f"cannot put the environment together in {scratch}: {error}") from None
        with Origin().at():
            _check_wasm(local, platform)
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
        raise InvalidError(f"give either a program, folder or archive, or an environment's file ({_FROM})")
    if environment is None and python is not None:
        raise InvalidError(f"a version of Python is for an environment, so it needs {_FROM}")
    here = LocalFolder(Path())
    local = here.locate(given[0])
    if not given[0] or not os.path.lexists(local):
        raise here.missing(given[0])
    if environment is None and local.name in ("environment.yml", "environment.yaml", "requirements.txt"):
        raise InvalidError(f"{given[0]!r} is not a program; for the packages that it lists, write {_FROM}")
    return Path(local)


def _is_wasm(local: Path) -> bool:
    with suppress(OSError):
        if local.is_file():
            with local.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def _check_wasm(local: Path, platform: str | None) -> None:
    """An archive's programs are checked by the workers that unpack it."""
    if platform != WASM:
        if _is_wasm(local):
            raise InvalidError(f"{local.name!r} is WebAssembly; its platform is {WASM}, not {platform}")
    elif local.is_dir():
        if not (programs := sorted(each for each in (*local.glob("*"), *local.glob("bin/*")) if _is_wasm(each))):
            raise InvalidError(f"there is no WebAssembly program in {str(local)!r} or its bin/")
        for program in programs:
            _check_command(program)
    elif local.is_file() and not LocalDisk().is_archive(local):
        _check_command(local)


def _check_command(program: Path) -> None:
    with naming(f"{program.name!r} is not a WASI command: "):
        try:
            check_command(program.read_bytes())
        except OSError as error:
            raise InvalidError(f"it cannot be read ({error.strerror})") from None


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
