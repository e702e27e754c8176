"""TLS certificates for RabbitMQ and MongoDB, from an authority of their own whose key is not kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from idlegrid_local.files import write_private
from idlegrid_local.ports import LOOPBACK

SERVERS = ("rabbitmq", "mongodb")


@dataclass(frozen=True)
class ServerCertificates:
    """Each file has a folder to itself, so that a container can be given only its own."""

    folder: Path

    @property
    def authority(self) -> Path:
        return self.folder / "authority" / "ca.pem"

    def of(self, server: str) -> Path:
        """Its certificate and its key. The nodes of a cluster share it."""
        return self.folder / server / f"{server}.pem"

    def provide(self, hosts: Mapping[str, Sequence[str]] = {}) -> bool:
        """Makes them all anew, unless those that are there are good for these hosts and loopback. Says if it did."""
        # The client imports this package, and should not pay for cryptography unless it starts a grid.
        from idlegrid_security import tls

        now, names = datetime.now(UTC), {server: [*hosts.get(server, ()), LOOPBACK] for server in SERVERS}
        try:
            stale = any(tls.needs_renewal(self.of(server).read_text(), names[server], now) for server in SERVERS)
        except (FileNotFoundError, ValueError):
            stale = True
        if not stale and self.authority.exists():
            return False
        # It is written last, so a set that has it is whole.
        self.authority.unlink(missing_ok=True)
        authority = tls.make_authority(now)
        for server in SERVERS:
            pair = tls.issue(authority, names[server], now, tls.AUTHORITY_LIFETIME, dials=True)
            write_private(self.of(server), pair.certificate + pair.key, durable=True)
        write_private(self.authority, authority.certificate, durable=True)
        return True
