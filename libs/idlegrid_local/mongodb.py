"""A MongoDB server of our own: on loopback, with one user."""

import socket
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idlegrid_local import conda
from idlegrid_local.files import private_folder
from idlegrid_local.ports import LOOPBACK
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.supervision import Obstacle

PACKAGE = "mongodb=8.0"
USER = "idlegrid"

_OP_MSG = 2013
_HEADER = struct.Struct("<iiiiIB")  # length, request id, response to, operation, flags, kind of section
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
        command = {"createUser": USER, "pwd": self.password, "roles": ["root"], "writeConcern": {"j": True}}
        try:
            reply = self._run(command)
        except OSError:
            return Obstacle("mongodb", f"nothing answers on port {self.port}")
        if not reply["ok"] and reply.get("code") != _UNAUTHORIZED:
            return Obstacle("mongodb", f"it did not create its first user: {reply.get('errmsg')}")
        return None

    def _run(self, command: dict[str, Any]) -> dict[str, Any]:
        """One command, framed by hand: the driver stays out of everything that the client imports."""
        import bson

        body = bson.encode(command | {"$db": "admin"})
        with socket.create_connection((LOOPBACK, self.port), timeout=10) as server, server.makefile("rb") as replies:
            server.sendall(_HEADER.pack(_HEADER.size + len(body), 1, 0, _OP_MSG, 0, 0) + body)
            header = replies.read(_HEADER.size)
            if len(header) < _HEADER.size:
                raise ConnectionResetError
            return bson.decode(replies.read(_HEADER.unpack(header)[0] - _HEADER.size))
