"""Signed addresses at the warehouses."""

from typing import Annotated, Literal

from msgspec import Meta

from idlegrid_model.files import Sha256
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.mounts import MountId
from idlegrid_model.protocol.frames import Count, Frame

Purpose = Literal["downloads", "uploads", "logs", "mounts"]


class SignUrls(Frame, kw_only=True):
    request: Count
    owner: str
    downloads: Annotated[list[Sha256], Meta(max_length=MAX_HASHES_PER_REQUEST)] = []
    uploads: Annotated[list[Sha256], Meta(max_length=MAX_HASHES_PER_REQUEST)] = []
    logs: list[Annotated[str, Meta(pattern=r"^\d+-\d+-\d+\.std(out|err)$")]] = []
    mounts: Annotated[list[MountId], Meta(max_length=MAX_HASHES_PER_REQUEST)] = []
    passes: dict[str, bytes] = {}
    """By their subjects."""


class Urls(Frame, kw_only=True):
    """Addresses, for `resolve_address`, by hash or log name. All are empty while no warehouse is known."""

    request: int
    downloads: dict[str, str] = {}
    uploads: dict[str, str] = {}
    logs: dict[str, str] = {}
    mounts: dict[str, str] = {}
    mirrors: dict[str, dict[str, list[str]]] = {}
    """By purpose and then by name, the addresses at the other warehouses."""

    refused: dict[str, list[str]] = {}
    """By purpose, the names for which no good pass was shown."""

    def add(self, purpose: Purpose, name: str, addresses: list[str]) -> None:
        getattr(self, purpose)[name], *others = addresses
        if others:
            self.mirrors.setdefault(purpose, {})[name] = others

    def addresses(self, purpose: Purpose, name: str) -> list[str]:
        """In the order in which to try them."""
        first = getattr(self, purpose).get(name)
        return [first, *self.mirrors.get(purpose, {}).get(name, ())] if first else []
