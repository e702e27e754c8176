"""A MongoDB server of our own: on loopback, with one user."""

from dataclasses import dataclass
from pathlib import Path

from idlegrid_local import conda
from idlegrid_local.files import private_folder
from idlegrid_local.ports import LOOPBACK, accepts
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.supervision import Obstacle

PACKAGE = "mongodb=8.0"
USER = "idlegrid"

_UNAUTHORIZED = 13


@dataclass(frozen=True)
class MongoDB:
    folder: Path
    password: str
    port: int

    def url(self, database: str = "") -> str:
        return f"mongodb://{USER}:{self.password}@{LOOPBACK}:{self.port}/{database}?authSource=admin"

    def prepare(self) -> list[ProcessSpec]:
        """Fetch the program if need be, and say what to run."""
        command = [
            str(conda.provide_or_find(PACKAGE, "mongod", "--mongo-url")),
            *("--dbpath", str(private_folder(self.folder))),
            *("--bind_ip", LOOPBACK, "--port", str(self.port), "--nounixsocket"),
            *("--auth", "--noscripting", "--quiet"),
            # The default is half of the machine's memory, which the jobs need.
            *("--wiredTigerCacheSizeGB", "1"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
        ]
        # With rseq=0, MongoDB 8 refuses to start on recent kernels.
        env = {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"}
        return [ProcessSpec(name="mongodb", service="mongodb", command=command, env=env, inherit_env=False)]

    def ensure_user(self) -> Obstacle | None:
        """Create our user unless it exists, or say why that cannot be done yet.

        Until it has a user, MongoDB allows one thing without a password: to create the first, from loopback.
        """
        # The client imports this package, and should not pay for the driver unless it starts a grid.
        import pymongo

        if not accepts(LOOPBACK, self.port):
            return Obstacle("mongodb", f"nothing answers on port {self.port}")
        try:
            with pymongo.MongoClient[dict[str, object]](LOOPBACK, self.port, timeoutMS=10_000) as client:
                client.admin.command("createUser", USER, pwd=self.password, roles=["root"], writeConcern={"j": True})
        except pymongo.errors.PyMongoError as error:
            if getattr(error, "code", None) != _UNAUTHORIZED:
                return Obstacle("mongodb", f"it did not create its first user: {error}")
        return None
