"""The local grid of one home."""

import contextlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock
from msgspec.structs import replace

from idlegrid_local import readiness, retiring, settings
from idlegrid_local.files import private_folder, write_private
from idlegrid_local.home import Access, access_file, grid_folder
from idlegrid_local.plan import Plan
from idlegrid_local.ports import accepts, host_port, is_free
from idlegrid_local.processes import Process, ProcessSpec, end
from idlegrid_local.services import WORKER
from idlegrid_local.settings import Options, Settings
from idlegrid_local.supervision import Supervision
from idlegrid_model.errors import InvalidError, UnavailableError

START_TIMEOUT = 180.0
"""RabbitMQ alone can take over a minute on a busy machine. A process that keeps ending is reported at once."""

# A wrong password for a server that is not the grid's own shows only as a start that never ends.
_START_TIMEOUT_ON_GIVEN_BROKER = 90.0
_STANDARD_PORTS = {"amqp": 5672, "amqps": 5671, "mongodb": 27017}


class LocalGrid:
    def __init__(self, home: Path) -> None:
        self.home = Path(home).absolute()
        self.folder = grid_folder(self.home)
        self.supervision = Supervision(self.folder)
        self.settings_file = self.folder / settings.FILE
        self.lock_file = self.folder / "lock"
        self.restoring_file = self.folder / "restoring"

    def up(
        self,
        workers: int | None = None,
        cpus: int | None = None,
        listen: str | None = None,
        amqp_url: str | None = None,
        mongo_url: str | None = None,
        management_url: str | None = None,
        tuning: Mapping[str, str] = {},
        *,
        advertise: str | None = None,
        plain_http: bool | None = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
    ) -> Access:
        """Start whatever does not run yet, and return when jobs can run.

        An option left at None stays as it last was. An empty URL goes back to a server of the grid's own.
        `plain_http` has to be given with each new `listen`.
        `tuning` has environment variables for the services, which are remembered too until they are given empty.
        """
        if os.name != "posix":
            raise UnavailableError(
                "the local grid runs on Linux and macOS. Use WSL, or run the grid with Docker Compose "
                "(docker-compose.yml in idlegrid's repository)."
            )
        listen = None if listen is None else settings.resolve_listen(listen)
        given: dict[str, object] = {"workers": workers, "cpus": cpus, "amqp_url": amqp_url, "mongo_url": mongo_url}
        given |= _exposure(listen, advertise, plain_http, tls_cert, tls_key)
        given["management_url"] = management_url or "" if amqp_url == "" else management_url
        with self.in_turn():
            old = self._whole_plan().settings
            options = replace(old.options, **{name: value for name, value in given.items() if value is not None})
            options = options.tuned(tuning)
            settings.check(options)
            if not options.is_exposed and (advertise or tls_cert):
                raise InvalidError("--advertise and --tls-cert are for other machines; let them in with --listen")
            new = Plan(self.folder, old).with_options(options).with_host().settings
            if settings.is_saved(self.settings_file, new) and self.supervision.is_supervised():
                return self._await_access(new)
            if self.supervision.running():
                return self._change(old, new)
            return self._start(old, replace(new, machine_cpus=_usable_cpus()))

    def down(self) -> None:
        """Stop every process. The data stays."""
        if self.folder.is_dir():
            with self.in_turn():
                self.supervision.stop()

    def scale(self, counts: Mapping[str, int], *, force: bool = False) -> dict[str, int]:
        """Set how many processes the named services have, and return the counts of all. No other process restarts.

        A grid that is down only remembers them. Without `force`, a warehouse first hands over its files.
        """
        settings.check_names(counts, Options().counts())
        if counts:
            with self.in_turn():
                old = self._whole_plan()
                options = old.settings.options.scaled(counts)
                settings.check(options)
                if self.supervision.running():
                    self._scale_running(self._drop_warehouses(old, options.counts()["warehouse"], force), options)
                else:
                    self._scale_stopped(old, old.with_options(options), force)
        return self.plan().settings.options.counts()

    def restart(self, names: Collection[str] = (), on_restart: Callable[[str], None] = lambda name: None) -> list[str]:
        """Restart the named services or processes one at a time, each ready before the next, and return their names."""
        if not self.is_up():
            raise UnavailableError(f"the grid in {self.home} is down; `idlegrid up` starts it")
        with self.in_turn():
            plan = self.plan()
            chosen = restart_order(self.supervision.plan(), names)
            for name in chosen:
                on_restart(name)
                end(process for process in self.processes() if process.name == name)
                self.supervision.wait(partial(readiness.obstacle_after_restart, plan, name), START_TIMEOUT)
            return chosen

    def has_data(self) -> bool:
        return (self.folder / "warehouse").is_dir() and not self.restoring_file.exists()

    def processes(self) -> list[Process]:
        """Those that run, each after those that it needs."""
        return sorted(self.supervision.running().values(), key=lambda process: (process.layer, process.name))

    def is_up(self) -> bool:
        return self.supervision.is_supervised()

    def log(self, name: str) -> Path:
        return self.supervision.roster.log(name)

    def plan(self) -> Plan:
        """The addresses and options of a grid that has been up."""
        return Plan(self.folder, settings.load(self.settings_file))

    @contextlib.contextmanager
    def in_turn(self) -> Iterator[None]:
        try:
            private_folder(self.folder)
            with FileLock(self.lock_file):
                yield
        except OSError as error:
            raise UnavailableError(f"cannot run a grid in {self.home} (IDLEGRID_HOME): {error}") from None

    def _whole_plan(self) -> Plan:
        if self.restoring_file.exists():
            raise InvalidError(f"a restore into {self.home} was interrupted. Run `idlegrid restore` again.")
        return self.plan()

    def _start(self, old: Settings, new: Settings) -> Access:
        settings.resolve_listen(new.options.listen)
        _check_servers_answer(new.options)
        try:
            self._apply(new, already_held=())
            return self._await_access(new)
        except BaseException:
            self.supervision.stop()
            # Secrets and ports stay, since the servers may have stored them. Options that did not work do not.
            settings.save(self.settings_file, replace(new, options=old.options))
            raise

    def _change(self, old: Settings, new: Settings) -> Access:
        if (old.options.amqp_url, old.options.mongo_url) != (new.options.amqp_url, new.options.mongo_url):
            raise InvalidError("a running grid cannot change --amqp-url or --mongo-url. Run `idlegrid down` first.")
        self._apply(new, already_held=Plan(self.folder, old).hosts().keys() & old.ports.keys())
        return self._await_access(new)

    def _scale_stopped(self, old: Plan, new: Plan, force: bool) -> None:
        if not force and retiring.only_copies(old, new):
            last = old.replicas_of("warehouse")[-1]
            raise retiring.refusal(last, "while the grid is down, files cannot be handed over", "Run `idlegrid up`")
        settings.save(self.settings_file, new.settings)

    def _drop_warehouses(self, plan: Plan, keep: int, force: bool) -> Plan:
        for leaving in reversed(plan.replicas_of("warehouse")[keep:]):
            if force:
                self._switch(plan, retiring.without_last_warehouse(plan))
            else:
                retiring.retire(plan, self._switch)
            plan = self.plan()
            retiring.forget(plan, leaving)
        return plan

    def _scale_running(self, old: Plan, options: Options) -> None:
        new = old.with_options(options)
        if old.workers() and new.workers() and new.cpus_per_worker() != old.cpus_per_worker():
            # Sharing the machine's CPUs anew would restart the workers that stay.
            new = new.with_options(replace(options, cpus=old.cpus_per_worker()))
        try:
            self._switch(old, new)
        except UnavailableError:
            if not retiring.only_copies(new, old):
                self._apply(old.settings, already_held=old.hosts())
            raise

    def _switch(self, old: Plan, new: Plan) -> None:
        added = {*new.replicas(), *new.workers()} - {*old.replicas(), *old.workers()}
        self._apply(new.settings, already_held=old.hosts())
        self.supervision.wait(lambda: readiness.obstacle_among(new, added), START_TIMEOUT)

    def _apply(self, new: Settings, already_held: Collection[str]) -> None:
        plan = Plan(self.folder, new)
        processes = plan.prepare()
        settings.save(self.settings_file, new)
        for name, host in plan.hosts().items():
            if name not in already_held and not is_free(host, new.ports[name]):
                raise UnavailableError(
                    f"another program listens on {host_port(host, new.ports[name])}, which this grid keeps for {name}. "
                    f"Stop that program, or change the port in {self.settings_file}."
                )
        self.supervision.apply(processes)

    def _await_access(self, new: Settings) -> Access:
        plan = Plan(self.folder, new)
        write_private(access_file(self.home), json.dumps(plan.access()._asdict()))
        timeout = START_TIMEOUT if plan.rabbitmq() else _START_TIMEOUT_ON_GIVEN_BROKER
        self.supervision.wait(lambda: readiness.obstacle(plan), timeout)
        if (broker := plan.rabbitmq()) is not None:
            broker.settle()
        return plan.access()


def restart_order(plan: Sequence[ProcessSpec], names: Collection[str]) -> list[str]:
    """Workers restart only when named, since that evicts their jobs. RabbitMQ would not find a new epmd."""
    restartable = [spec for spec in plan if spec.service != "epmd"]
    settings.check_names(names, dict.fromkeys(name for spec in restartable for name in (spec.service, spec.name)))
    if not names:
        return [spec.name for spec in restartable if spec.service != WORKER]
    return [spec.name for spec in restartable if spec.service in names or spec.name in names]


def _exposure(
    listen: str | None, advertise: str | None, plain_http: bool | None, tls_cert: str | None, tls_key: str | None
) -> dict[str, object]:
    """A certificate takes the place of plain HTTP, and of the key that went with the last one."""
    if tls_cert is not None:
        tls_key = tls_key or ""
    return {
        "listen": listen,
        "advertise": advertise and advertise.strip("[]"),
        "plain_http": bool(plain_http) if listen or tls_cert else plain_http,
        "tls_cert": tls_cert and os.path.abspath(tls_cert),
        "tls_key": tls_key and os.path.abspath(tls_key),
    }


def _check_servers_answer(options: Options) -> None:
    """Catch a mistyped address now; the services would retry it for ever."""
    for option, url in (("--amqp-url", options.amqp_url), ("--mongo-url", options.mongo_url)):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in _STANDARD_PORTS and "," not in parts.netloc:
            host, port = parts.hostname, parts.port or _STANDARD_PORTS[parts.scheme]
            if not accepts(host, port, timeout=5):
                raise UnavailableError(
                    f"nothing answers at {host_port(host, port)}, the server given by {option}. "
                    f"Start it, or give another URL; {option} '' means a server of the grid's own."
                )


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
