"""Who a message on the broker is for."""

from enum import Enum
from typing import NamedTuple

from idlegrid_model.timing import LONG_GRACE, SHORT_GRACE


class Grace(Enum):
    """A queue with no consumer, from which a message reaches its recipient as a dead letter."""

    SHORT = SHORT_GRACE
    LONG = LONG_GRACE


class Route(NamedTuple):
    recipient: str
    through: Grace | None = None

    def after(self, grace: Grace) -> "Route":
        return Route(self.recipient, grace)


USER_PARTITIONS = Route("partition.all")
SCHEDULER = Route("scheduler")
GATEWAYS = Route("gateway.all")
WAREHOUSES = Route("warehouses")
EVERYONE = Route("everyone")
WATCHERS = Route("watchers")


def partition(number: int) -> Route:
    return Route(f"partition.{number}")


def gateway(incarnation: str) -> Route:
    return Route(f"gateway.{incarnation}")


def warehouse(name: str) -> Route:
    return Route(f"warehouse.{name}")
