"""What a bridge joins."""

from dataclasses import dataclass

from idlegrid_model.bridges import BridgeKind
from idlegrid_model.tokens import Token
from idlegrid_runtime.trust import Trust
from idlegrid_worker.connection.identity import Identity


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    kind: BridgeKind
    name: str
    """As a worker of the home."""

    group: str | None = None
    only_user: str | None = None

    home_id: str
    """The host knows the bridge's visits by this and the user, so no two bridges may share both."""

    home_url: str
    home_trust: Trust
    identity: Identity

    host_url: str
    host_trust: Trust
    host_token: Token
    host_id: str | None = None
    """No job is sent to a grid that has another."""
