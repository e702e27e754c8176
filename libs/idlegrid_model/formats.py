"""The versions of what is stored or spoken, and which of them this release understands."""

from typing import NamedTuple

from msgspec import Struct

from idlegrid_model import VERSION
from idlegrid_model.errors import FormatError


class Format(NamedTuple):
    name: str
    current: int
    oldest: int
    """Of a protocol, at most the previous release's version. Of what is stored, always the first."""

    def check(self, found: int) -> None:
        has = f"{self.name} has format {found}, but idlegrid {VERSION} knows"
        if found > self.current:
            raise FormatError(f"{has} only up to {self.current}; upgrade idlegrid")
        if found < self.oldest:
            raise FormatError(f"{has} only from {self.oldest}; upgrade what made it")


class StoreStatus(Struct, kw_only=True):
    """A database or a folder, and its format."""

    name: str
    format: int
    pending: list[str] = []
    """The migrations that wait for `idlegrid migrate`."""
