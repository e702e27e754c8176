"""Looks into a conda package for what pip and the compiler must know of it."""

import os
import re
import shutil
import tarfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import zstandard

from idlegrid._environments.conda import Download
from idlegrid_model.conda_packages import Package
from idlegrid_model.environments import Layout
from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import clean_path

_LINK_SCRIPT = re.compile(r"(bin|Scripts)/\.[^/]*-(pre|post)-link\.(sh|bat)")
_METADATA = re.compile(r"[^/]+\.(dist-info/METADATA|egg-info(/PKG-INFO)?)")
_DAMAGE = (InvalidError, tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, EOFError, ValueError)


@dataclass
class Survey:
    download: Download
    sources: Path
    """A folder with its Python source and byte code, laid out as on a worker."""

    has_link_script: bool = False
    distributions: list[bytes] = field(default_factory=list)
    """The metadata of each that it has in site-packages."""


def survey(download: Download, python: Layout | None, folder: Path) -> Survey:
    found = Survey(download, folder)
    try:
        with open(download.path, "rb") as file:
            package = Package(file, download.file_name)
            paths = [entry.path for entry in package.paths]
            found.has_link_script = any(map(_LINK_SCRIPT.fullmatch, paths))
            if python and any(path.endswith((".py", "METADATA", "PKG-INFO", ".egg-info")) for path in paths):
                _take_out_python(package, python, found)
    except _DAMAGE as error:
        raise InvalidError(f"the package {download.file_name} cannot be used: {error}") from None
    return found


def _take_out_python(package: Package, python: Layout, found: Survey) -> None:
    library = python.site_packages.rpartition("/")[0]
    moves = package.is_for_any_python
    for info, content in package.payload():
        path = python.place(info.name) if moves else info.name
        if content is None or not path.lower().startswith(f"{library.lower()}/"):
            continue
        if _METADATA.fullmatch(path[len(python.site_packages) + 1 :]):
            found.distributions.append(content.read())
        elif path.endswith((".py", ".pyc")) and ":" not in path:
            copy = found.sources / clean_path(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                shutil.copyfileobj(content, file)
            os.utime(copy, (info.mtime, info.mtime))
