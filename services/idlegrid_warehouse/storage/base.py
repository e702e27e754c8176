"""What a warehouse asks of the place where its whole files are kept. Every call here blocks."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

HASH = re.compile("[0-9a-f]{64}")


class Seen(NamedTuple):
    size: int
    stamp: str
    """Changes whenever something writes to the file."""


class Storage(Protocol):
    kind: Literal["folder", "s3"]
    place: str

    settles_in: float
    """A removal whose outcome is unknown may still take effect for this long."""

    looks_at_once: int | None
    """How many files one request has the time to look at."""

    def look(self, hashes: list[str]) -> dict[str, Seen]:
        """Those that are there."""

    def read(self, sha256: str, span: range | None = None) -> Generator[bytes, None, None]: ...

    def prepare(self, source: Path, sha256: str) -> None:
        """The slow part of storing a verified and flushed file."""

    def commit(self, source: Path, sha256: str) -> Seen:
        """The quick part, during which nothing is collected. It takes the source away."""

    def remove(self, hashes: list[str]) -> None: ...

    def listing(self) -> Generator[list[str], None, None]:
        """Every hash, some at a time."""

    def read_label(self) -> str:
        """It lies among the files, so that whatever wipes them wipes it too."""

    def write_label(self, label: str) -> None: ...
