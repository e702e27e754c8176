"""A RabbitMQ node of our own: on loopback, with an administrator, a user for each service, and no guest."""

import hashlib
import json
import os
import secrets
import shutil
import time
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from urllib.parse import quote

from idlegrid_local import accounts, conda
from idlegrid_local.files import write_private
from idlegrid_local.ports import LOOPBACK, accepts
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.supervision import Obstacle
from idlegrid_model.errors import UnavailableError
from idlegrid_model.privileges import PRIVILEGES, user_name

PACKAGE = "rabbitmq-server=4.2"
USER = accounts.GRID_NAME

# For every Erlang machine, including the short-lived one by which RabbitMQ would start an epmd that nobody stops.
_ERLANG_FLAGS = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"

# What the rabbitmq-server script passes, less its binding of schedulers to cores, which jobs need too.
_BOOT = (
    "-noinput -s rabbit boot -boot start_sasl +W w +pc unicode +P 1048576 +t 5000000 +zdbbl 128000"
    " +sbwt none +sbwtdcpu none +sbwtdio none"
    " +MBas ageffcbf +MHas ageffcbf +MBlmbcs 512 +MHlmbcs 512 +MMmcs 30"
    " -syslog logger [] -syslog syslog_error_logger false -kernel prevent_overlapping_partitions false"
)

# Killed within half a second of making a quorum queue, RabbitMQ comes back with that queue leaderless for good. MongoDB
# has everything that the broker holds, so until its queues are known to be on disk it starts afresh.
SETTLED = "settled"
_SETTLING_SECONDS = 1.0
_AFRESH_UNLESS_SETTLED = ["/bin/sh", "-c", f'[ -e {SETTLED} ] || rm -rf data; exec "$@"', "rabbitmq"]


@dataclass(frozen=True)
class RabbitMQ:
    folder: Path
    password: str
    """The administrator's, from which the services' are derived."""
    port: int
    distribution_port: int
    epmd_port: int
    management_port: int
    _: KW_ONLY
    certificates: ServerCertificates | None = None
    """With them it speaks only TLS, and so does its management API."""

    def url(self, vhost: str = "%2F") -> str:
        """The administrator's."""
        return self._url(f"{USER}:{self.password}", vhost)

    def url_for(self, service: str) -> str:
        return self._url(f"{user_name(USER, service)}:{accounts.derived_password(self.password, service)}", "%2F")

    def management_url(self) -> str:
        return f"{'https' if self.certificates else 'http'}://{LOOPBACK}:{self.management_port}"

    def prepare(self) -> list[ProcessSpec]:
        """Fetch the programs if need be, write the configuration, and say what to run."""
        script = conda.provide_or_find(PACKAGE, "rabbitmq-server", "--amqp-url")
        path = os.pathsep.join([str(script.parent), os.defpath if _is_fetched(script) else os.environ["PATH"]])
        epmd = shutil.which("epmd", path=path)
        if epmd is None:
            raise UnavailableError(f"found {script} but not epmd: put Erlang's programs on PATH too")
        # RabbitMQ pastes paths into a shell command, and hangs on an apostrophe. So they are relative, unless the
        # script of an installed RabbitMQ starts it, which may change the working folder.
        base = Path() if _is_fetched(script) else self.folder
        edition = self._write_files(base)
        command, boot_env = _boot_command(script)
        return [
            ProcessSpec(
                name="epmd",
                service="epmd",
                command=[epmd, "-address", LOOPBACK, "-port", str(self.epmd_port)],
                inherit_env=False,
                layer=-1,
            ),
            ProcessSpec(
                name="rabbitmq",
                service="rabbitmq",
                command=[*_AFRESH_UNLESS_SETTLED, *command],
                # It reads its files only as it starts, and a process whose variables change is started again.
                env=self._env(base) | boot_env | {"PATH": path, "CONFIGURATION_DIGEST": edition},
                inherit_env=False,
                cwd=str(self.folder),
            ),
        ]

    def obstacle(self) -> Obstacle | None:
        silent = (port for port in (self.port, self.management_port) if not accepts(LOOPBACK, port))
        return next((Obstacle("rabbitmq", f"nothing listens on port {port}") for port in silent), None)

    def settle(self) -> None:
        """Call once the services have declared their queues."""
        if not (self.folder / SETTLED).exists():
            time.sleep(_SETTLING_SECONDS)
            (self.folder / SETTLED).touch()

    def _url(self, login: str, vhost: str) -> str:
        rest = f"{login}@{LOOPBACK}:{self.port}/{vhost}"
        if self.certificates is None:
            return f"amqp://{rest}"
        return f"amqps://{rest}?cafile={quote(str(self.certificates.authority), safe='')}"

    def _write_files(self, base: Path) -> str:
        """Returns a digest of them."""
        files = {
            "enabled_plugins": "[rabbitmq_management].\n",
            "rabbitmq.conf": "".join(f"{key} = {value}\n" for key, value in self._config(base)),
            "definitions.json": json.dumps(self._definitions()),
        }
        if self.certificates:
            self.certificates.provide()
            files["server.pem"] = self.certificates.of("rabbitmq").read_text()
        for name, content in files.items():
            write_private(self.folder / name, content)
        if not (cookie := self.folder / ".erlang.cookie").exists():
            write_private(cookie, secrets.token_hex(32), durable=True)
        return hashlib.sha256(json.dumps(files).encode()).hexdigest()

    def _definitions(self) -> object:
        """Loaded at every start. A default user is made only at the first, and is lost if that is interrupted."""
        passwords = {service: accounts.derived_password(self.password, service) for service in PRIVILEGES}
        return accounts.broker_definitions(passwords, self.password)

    def _config(self, base: Path) -> list[tuple[str, object]]:
        return [
            *self._listeners(base),
            ("distribution.listener.interface", LOOPBACK),
            ("definitions.import_backend", "local_filesystem"),
            ("definitions.local.path", base / "definitions.json"),
            ("anonymous_login_user", "none"),
            ("log.console", "true"),
            ("log.console.use_colors", "off"),
            ("log.file", "false"),
        ]

    def _listeners(self, base: Path) -> list[tuple[str, object]]:
        kind = "ssl" if self.certificates else "tcp"
        listeners: list[tuple[str, object]] = [
            (f"listeners.{kind}.default", f"{LOOPBACK}:{self.port}"),
            (f"management.{kind}.ip", LOOPBACK),
            (f"management.{kind}.port", self.management_port),
        ]
        if self.certificates:
            listeners += [("listeners.tcp", "none"), ("ssl_options.verify", "verify_none")]
            for section in ("ssl_options", "management.ssl"):
                listeners += [(f"{section}.{key}", base / "server.pem") for key in ("certfile", "keyfile")]
        return listeners

    def _env(self, base: Path) -> dict[str, str]:
        return {
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "ERL_AFLAGS": _ERLANG_FLAGS,
            "ERL_CRASH_DUMP_SECONDS": "0",
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self.epmd_port),
            "ERL_MAX_PORTS": "65536",
            "RABBITMQ_NODENAME": "idlegrid@localhost",
            "RABBITMQ_DIST_PORT": str(self.distribution_port),
            # These two do not exist. Naming them keeps out the files of a RabbitMQ installed on the machine.
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(self.folder / "conf.d"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_LOG_BASE": str(self.folder / "log"),
            "RABBITMQ_MNESIA_BASE": str(base / "data"),
        }


def _is_fetched(script: Path) -> bool:
    return script.is_relative_to(conda.cache_folder())


def _boot_command(script: Path) -> tuple[list[str], dict[str, str]]:
    if not _is_fetched(script):
        # This pair makes the script become the server, instead of staying its parent.
        return [str(script), "-noinput"], {"RABBITMQ_ALLOW_INPUT": "1"}
    # RabbitMQ's scripts break on a space in their own path, which a user's cache folder may have. Erlang does not.
    lib = script.parent.parent / "lib"
    env = {"ERL_ROOTDIR": f"{lib}/erlang", "ERL_LIBS": f"{lib}/rabbitmq/plugins", "RABBITMQ_HOME": f"{lib}/rabbitmq"}
    return [str(script.with_name("erl")), *_BOOT.split()], env
