"""What time on workers costs, in the grid's own unit of account."""

import math
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace

from idlegrid_model.limits import GIB
from idlegrid_model.shapes import Resources

HOUR = 3600
MAX_PRICE = 1e9

Price = Annotated[float, Meta(ge=0, le=MAX_PRICE)]


class Prices(Struct, frozen=True):
    cpu: Annotated[float, Meta(description="For a CPU and an hour")] = 1.0
    memory: Annotated[float, Meta(description="For a GiB and an hour")] = 0.0
    gpu: Annotated[float, Meta(description="For a GPU and an hour")] = 0.0

    def of(self, need: Resources, seconds: float) -> float:
        return (self.cpu * need.cpus + self.memory * need.memory / GIB + self.gpu * need.gpus) * seconds / HOUR


class PriceChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    cpu: Price | UnsetType = UNSET
    memory: Price | UnsetType = UNSET
    gpu: Price | UnsetType = UNSET

    def applied_to(self, prices: Prices) -> Prices:
        return replace(prices, **{name: price for name, price in asdict(self).items() if price is not UNSET})


class PriceList(Struct):
    default: Annotated[Prices, Meta(description="Of the workers whose group has none, or that are in no group")]
    groups: Annotated[dict[str, Prices], Meta(description="Those that have their own")]


class Tariff(Struct, frozen=True, omit_defaults=True):
    """What jobs on one worker cost. It is fixed when they are assigned."""

    group: str | None = None
    prices: Prices = Prices()
    reservation: str | None = None
    """The one in whose room they run."""

    prepaid_seconds: float = 0.0
    """What is left of that reservation, whose price has paid for their CPUs until then."""

    assigned: float = 0.0
    """From when those are counted, in seconds since 1970."""

    memory: int = 0
    """What each job, or rank, had asked for then. The partition adds these two."""


def format_cost(amount: float) -> str:
    """Two decimals, or for small amounts as many as show three digits."""
    if amount >= 1 or amount < 1e-9:
        return f"{max(amount, 0.0):,.2f}"
    whole, _, fraction = f"{amount:.{2 - math.floor(math.log10(amount))}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}"


def format_price(price: float) -> str:
    """As it was typed."""
    return f"{price:.12f}".rstrip("0").rstrip(".")
