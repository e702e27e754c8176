"""A Python that runs on this machine, and has the version of an environment's."""

import sys
import sysconfig

from idlegrid._environments.conda import Download
from idlegrid_local.conda import provide


def version_of(python: Download) -> str:
    """Like `3.12`; `3.13t` for one without the global lock."""
    return ".".join(python.version.split(".")[:2]) + "t" * python.build.endswith("t")


def own_version() -> str:
    return sysconfig.get_python_version() + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def spec_of(version: str) -> str:
    return f"python={version[:-1]}.*=*t" if version.endswith("t") else f"python={version}"


def find_python(version: str) -> str:
    """The one that is running, or else conda-forge's, which is fetched once."""
    if version == own_version() and sys.implementation.name == "cpython":
        return sys.executable
    return str(provide(spec_of(version)) / ("python.exe" if sys.platform == "win32" else "bin/python"))
