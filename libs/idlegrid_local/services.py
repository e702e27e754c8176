"""The five services, as seen by whoever starts them."""

import sys
from typing import NamedTuple


class Service(NamedTuple):
    name: str
    public: bool
    """Whether clients or workers connect to it."""
    variables: tuple[str, ...]
    """The settings that the local grid gives it, each less the prefix IDLEGRID_."""
    secrets: tuple[str, ...]

    @property
    def shares_a_port(self) -> bool:
        """Whether its replicas all answer at one address, besides their own."""
        return "SHARED_LISTEN" in self.variables

    def command(self) -> list[str]:
        return [sys.executable, "-P", "-m", f"idlegrid_{self.name.replace('-', '_')}"]


SERVICES = {
    service.name: service
    for service in (
        Service("coordinator", False, ("LISTEN", "DATABASE"), ("AMQP_URL", "SIGNING_KEY", "MASTER_KEY", "MONGO_URL")),
        Service("scheduler", False, ("LISTEN",), ("AMQP_URL",)),
        Service(
            "warehouse",
            True,
            ("LISTEN", "DATABASE", "PUBLIC_URL", "INTERNAL_URL", "WAREHOUSE_NAME", "WAREHOUSE_DIR"),
            ("AMQP_URL", "SIGNING_KEY", "MONGO_URL"),
        ),
        Service(
            "worker-gateway",
            True,
            ("LISTEN", "SHARED_LISTEN", "PUBLIC_URL"),
            ("AMQP_URL", "SIGNING_KEY", "MASTER_KEY", "JOIN_TOKEN"),
        ),
        Service(
            "api",
            True,
            ("LISTEN", "SHARED_LISTEN", "MANAGEMENT_URL"),
            ("AMQP_URL", "SIGNING_KEY", "MASTER_KEY", "BOOTSTRAP_TOKEN"),
        ),
    )
}
"""Each after those that it needs in order to be ready."""

WORKER = "worker"

SIGNING_AUTHORITIES = "IDLEGRID_SIGNING_AUTHORITIES"

TUNING = (
    "IDLEGRID_LOG_LEVEL",
    "IDLEGRID_REQUEST_RATE",
    SIGNING_AUTHORITIES,
    "IDLEGRID_COLLECT_AFTER",
    "IDLEGRID_COLLECT_UPLOADS_AFTER",
    "IDLEGRID_SCRUB_EVERY",
    "IDLEGRID_SCRUB_RATE",
    "IDLEGRID_WAREHOUSE_GONE_AFTER",
)
"""The variables that `idlegrid up` hands on to the services."""
