"""What the grid expects of a job, and of a worker."""

import math
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

if TYPE_CHECKING:
    from idlegrid_model.protocol import Ad

ASSUMED_SECONDS = 60.0
"""For a job of which nothing is known."""

ASSUMED_RATE = 50e6
"""Bytes a second, until some worker has fetched a large file."""


class Basis(StrEnum):
    """What a prediction rests on, the firmest first."""

    TIMED = "timed"
    ESTIMATE = "estimate"
    SIMILAR = "similar"
    """Jobs of the same module or program were timed, with other arguments."""

    ASSUMED = "assumed"


class Prediction(Struct, frozen=True, kw_only=True):
    """For one job."""

    seconds: Annotated[float, Meta(description="On a worker of speed 1, which is a typical one")]
    at_most: Annotated[float, Meta(description="The seconds that few such jobs exceed")]
    peak_memory: Annotated[int, Meta(description="The bytes that few such jobs exceed, or 0 if unknown")] = 0
    output_bytes: int = 0
    basis: Basis
    jobs: Annotated[int, Meta(description="How many timed jobs it rests on")] = 0


class Paces(Struct, omit_defaults=True):
    """How fast workers are for one user's jobs. Of very many, it has only the least usual."""

    typical_mips: float | None = None
    """Those of a worker of speed 1. None until the user's partition has been offered any worker."""

    corrections: dict[str, float] = {}
    """How many times faster each has been than its Mips say."""

    rates: dict[str, float] = {}
    usual_rate: float = ASSUMED_RATE

    def speed(self, worker: str, mips: float | None, typical_mips: float | None = None) -> float:
        """The last argument serves where the partition knows no worker."""
        typical = self.typical_mips or typical_mips
        return (mips / typical if mips and typical else 1.0) * self.corrections.get(worker, 1.0)

    def rate(self, worker: str) -> float:
        """Bytes a second."""
        return self.rates.get(worker, self.usual_rate)


def mips_of(ad: "Ad") -> float | None:
    """A number given with `--attr Mips=...` takes the place of the one that was measured."""
    given = (text for name, text in ad.attr.items() if name.lower() == "mips")
    for value in (*given, ad.attributes.get("Mips", "")):
        try:
            mips = float(value)
        except ValueError:
            continue
        if math.isfinite(mips) and mips > 0:
            return min(max(mips, 1e-3), 1e9)
    return None
