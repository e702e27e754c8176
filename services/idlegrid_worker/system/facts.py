"""The terms in which every system describes itself."""

from collections.abc import Mapping
from typing import NamedTuple

FEATURES = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f")
"""Of the processor, by Linux's names: those that every system can tell."""

_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "sles": "SLES",
}


class Release(NamedTuple):
    name: str
    """As HTCondor spells it."""

    version: str
    long_name: str


def distribution(os_release: Mapping[str, str]) -> Release:
    id = os_release.get("ID", "linux")
    name = _DISTRIBUTIONS.get(id, id.capitalize())
    return Release(name, os_release.get("VERSION_ID", ""), os_release.get("PRETTY_NAME", name))
