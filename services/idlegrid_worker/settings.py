"""All that a worker has been told, or has found out, by the time its agent starts."""

from dataclasses import dataclass

from idlegrid_model.protocol import (
    Ad,
)
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.execution.allowance import Allowance
from idlegrid_worker.folder import Folder
from idlegrid_worker.isolation import Isolation
from idlegrid_worker.machine.engines import Engine
from idlegrid_worker.machine.gpus import Gpus
from idlegrid_worker.owner.watch import Owner
from idlegrid_worker.peers.options import PeerOptions


@dataclass(frozen=True, slots=True)
class Settings:
    url: str
    identity: Identity
    ad: Ad
    folder: Folder
    cache_size: int
    disk: int | None
    gpus: Gpus
    isolation: Isolation
    allowance: Allowance
    engine: Engine
    owner: Owner
    peers: PeerOptions
