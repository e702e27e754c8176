"""The Pythons that jobs can run here. They are known by their files' names, so none is started."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping

from idlegrid_model.protocol import Attributes
from idlegrid_model.pythons import PYTHON_VERSIONS
from idlegrid_worker.isolation import Isolation

_VERSIONS = [f"3.{minor}" for minor in range(11, 21)]


def pythons_for_jobs(isolation: Isolation) -> dict[str, str]:
    return find_pythons(isolation.environment(os.environ).get("PATH", os.defpath), isolation.shows)


def find_pythons(search_path: str, shows: Callable[[str], bool]) -> dict[str, str]:
    """By version. The worker's own comes first, since a local grid's has the user's packages."""
    found: dict[str, str] = {}
    if sys.implementation.name == "cpython" and shows(sys.executable) and shows(sys.base_prefix):
        found[f"{sys.version_info.major}.{sys.version_info.minor}"] = sys.executable
    for version, path in _candidates(search_path):
        if version not in found and _is_binary(path) and shows(path):
            found[version] = path
    return found


def python_attributes(pythons: Mapping[str, str]) -> Attributes:
    return {PYTHON_VERSIONS: ",".join(sorted(pythons))}


def _candidates(search_path: str) -> Iterator[tuple[str, str]]:
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        for version in _VERSIONS:
            if os.name != "nt":
                yield version, os.path.join(folder, f"python{version}")
            elif os.path.isfile(os.path.join(folder, f"python{version.replace('.', '')}.dll")):
                yield version, os.path.join(folder, "python.exe")


def _is_binary(path: str) -> bool:
    """A version manager's shim is a script, and is there for versions that it then refuses to run."""
    try:
        with open(path, "rb") as file:
            return file.read(2) != b"#!" and os.access(path, os.X_OK)
    except OSError:
        return False
