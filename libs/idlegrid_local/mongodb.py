"""A MongoDB server of our own: on loopback, with an administrator and a user for each service that has a database."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from idlegrid_local import accounts, conda
from idlegrid_local.accounts import DatabaseUser
from idlegrid_local.files import private_folder
from idlegrid_local.ports import LOOPBACK, accepts
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.supervision import Obstacle
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_model.privileges import user_name

PACKAGE = "mongodb=8.0"
USER = accounts.GRID_NAME

_UNAUTHORIZED = 13
_TIMEOUT_MS = 10_000


@dataclass(frozen=True)
class MongoDB:
    folder: Path
    password: str
    """The administrator's, from which the services' are derived."""
    port: int
    certificates: ServerCertificates | None = None
    """With them it speaks only TLS."""
    prefix: str = ""
    """Of the services' databases. Without it they get no users."""
    warehouses: Sequence[str] = ("main",)

    def url(self, database: str = "") -> str:
        """The administrator's."""
        return self._url(f"{USER}:{self.password}@", database)

    def url_for(self, service: str) -> str:
        return self._url(f"{user_name(USER, service)}:{accounts.derived_password(self.password, service)}@")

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
        if self.certificates:
            self.certificates.provide()
            command += ["--tlsMode", "requireTLS", "--tlsCertificateKeyFile", str(self.certificates.of("mongodb"))]
            command += ["--tlsCAFile", str(self.certificates.authority), "--tlsAllowConnectionsWithoutCertificates"]
        # With rseq=0, MongoDB 8 refuses to start on recent kernels.
        env = {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"}
        return [ProcessSpec(name="mongodb", service="mongodb", command=command, env=env, inherit_env=False)]

    def ensure_user(self) -> Obstacle | None:
        """Create the administrator and the services' users unless they exist, or say why that cannot be done yet."""
        if not accepts(LOOPBACK, self.port):
            return Obstacle("mongodb", f"nothing answers on port {self.port}")
        try:
            self._ensure_administrator()
            if self.prefix:
                passwords = {
                    name: accounts.derived_password(self.password, name) for name in accounts.DATABASE_SERVICES
                }
                users = accounts.database_users(passwords, self.prefix, self.warehouses)
                put_users(self.url(), users, new_passwords=False)
        except (InvalidError, UnavailableError) as error:
            return Obstacle("mongodb", str(error))
        return None

    def _ensure_administrator(self) -> None:
        """Until it has a user, MongoDB allows one thing without a password: to create the first, from loopback."""
        # The client imports this package, and should not pay for the driver unless it starts a grid.
        import pymongo

        try:
            with pymongo.MongoClient[dict[str, object]](self._url(""), timeoutMS=_TIMEOUT_MS) as client:
                client.admin.command("createUser", USER, pwd=self.password, roles=["root"], writeConcern={"j": True})
        except pymongo.errors.PyMongoError as error:
            if getattr(error, "code", None) != _UNAUTHORIZED:
                raise UnavailableError(f"it did not create its first user: {error}") from None

    def _url(self, login: str, database: str = "") -> str:
        tls = f"&tls=true&tlsCAFile={quote(str(self.certificates.authority), safe='')}" if self.certificates else ""
        return f"mongodb://{login}{LOOPBACK}:{self.port}/{database}?authSource=admin{tls}"


def put_users(administrators_url: str, users: Iterable[DatabaseUser], *, new_passwords: bool = True) -> None:
    """Gives each user exactly its roles. Without `new_passwords`, one that has them already is left alone."""
    import pymongo

    try:
        with pymongo.MongoClient[dict[str, list[dict[str, object]]]](
            administrators_url, timeoutMS=_TIMEOUT_MS
        ) as client:
            for user in users:
                found = client.admin.command("usersInfo", user.name)["users"]
                roles = found[0]["roles"] if found else None
                if new_passwords or not isinstance(roles, list) or sorted(roles, key=_database) != user.roles():
                    verb, durably = "updateUser" if found else "createUser", {"w": "majority", "j": True}
                    client.admin.command(verb, user.name, pwd=user.password, roles=user.roles(), writeConcern=durably)
    except (pymongo.errors.ConfigurationError, ValueError, OSError) as error:
        raise InvalidError(f"MongoDB's URL is wrong: {error}") from None
    except pymongo.errors.PyMongoError as error:
        raise UnavailableError(f"MongoDB did not create the services' users: {error}") from None


def _database(role: dict[str, str]) -> str:
    return role["db"]
