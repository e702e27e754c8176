"""What is assumed of a platform's workers. This machine's own system says nothing about theirs."""

import os
from typing import NamedTuple

from idlegrid_model.environments import Layout
from idlegrid_model.errors import InvalidError

_NAMES = {
    "linux-x86_64": ("linux-64", "x86_64-manylinux_{glibc}"),
    "linux-aarch64": ("linux-aarch64", "aarch64-manylinux_{glibc}"),
    "macos-x86_64": ("osx-64", "x86_64-apple-darwin"),
    "macos-aarch64": ("osx-arm64", "aarch64-apple-darwin"),
    "windows-x86_64": ("win-64", "x86_64-pc-windows-msvc"),
    "windows-aarch64": ("win-arm64", "aarch64-pc-windows-msvc"),
}
_OLDEST_SYSTEMS = {
    "linux": {"unix": "0", "linux": "4.18", "glibc": "2.28"},
    "macos": {"unix": "0", "osx": "13.0"},
    "windows": {"win": "10"},
}


class Target(NamedTuple):
    platform: str
    conda_subdir: str
    wheel_platform: str
    system: dict[str, str]
    """The versions of conda's virtual packages, by their names less the two underscores."""


def target_of(platform: str) -> Target:
    if platform not in _NAMES:
        raise InvalidError(f"an environment cannot be made for {platform}, only for {', '.join(_NAMES)}")
    oldest = _OLDEST_SYSTEMS[platform.partition("-")[0]] | {"cuda": ""}
    chosen = {name: os.environ.get(f"CONDA_OVERRIDE_{name.upper()}", version) for name, version in oldest.items()}
    subdir, wheels = _NAMES[platform]
    wheels = wheels.format(glibc=chosen.get("glibc", "").replace(".", "_"))
    return Target(platform, subdir, wheels, {name: version for name, version in chosen.items() if version})


def layout_of(platform: str, python: str) -> Layout:
    """`python` is like `3.12`, or `3.13t`."""
    if platform.startswith("windows"):
        return Layout("Lib/site-packages", "Scripts")
    return Layout(f"lib/python{python}/site-packages", "bin")
