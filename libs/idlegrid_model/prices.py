"""What time on workers costs, in the grid's own unit of account."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.limits import GIB
from idlegrid_model.shapes import Resources

HOUR = 3600


class Prices(Struct, frozen=True):
    cpu: Annotated[float, Meta(description="For a CPU and an hour")] = 1.0
    memory: Annotated[float, Meta(description="For a GiB and an hour")] = 0.0
    gpu: Annotated[float, Meta(description="For a GPU and an hour")] = 0.0

    def of(self, need: Resources, seconds: float) -> float:
        return (self.cpu * need.cpus + self.memory * need.memory / GIB + self.gpu * need.gpus) * seconds / HOUR


class Tariff(Struct, frozen=True, omit_defaults=True):
    """What jobs on one worker cost. It is fixed when they are assigned."""

    group: str | None = None
    prices: Prices = Prices()
    reservation: str | None = None
    """The one in whose room they run."""

    prepaid_seconds: float = 0.0
    """What is left of that reservation, whose price has paid for their CPUs until then."""
