"""Backing up and restoring a local grid, or one service of any grid, by the services' own tools."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from idlegrid_local import manifest, settings
from idlegrid_local.files import empty_folder, flush, private_folder, write_private
from idlegrid_local.grid import START_TIMEOUT, LocalGrid
from idlegrid_local.manifest import Manifest
from idlegrid_local.plan import Plan, shared, warehouse_name
from idlegrid_local.ports import LOOPBACK, is_free
from idlegrid_local.processes import inheritable_env
from idlegrid_local.services import SERVICES
from idlegrid_local.settings import Authority, Options, Settings
from idlegrid_model.errors import ConflictError, InvalidError, UnavailableError
from idlegrid_model.storage import OMITTED_FROM_BACKUP

_GRID_FILE = "grid.json"


class _Identity(msgspec.Struct, frozen=True, kw_only=True):
    """What a restored grid takes over, besides the data. It has servers of its own, and so none of their passwords."""

    settings_file: str
    options: Options
    ports: dict[str, int]
    bootstrap_token: str
    join_token: str
    master_key: str = ""
    """Encrypted files and signatures are of no use without it."""
    authority: Authority | None = None
    """Tokens pin it."""


def back_up(grid: LocalGrid, folder: Path) -> Manifest:
    if not grid.has_data():
        raise InvalidError(f"{grid.home} (IDLEGRID_HOME) has no grid. For a grid run otherwise, give --service.")
    if folder.resolve().is_relative_to(grid.folder.resolve()):
        raise InvalidError(
            f"{folder} lies within the grid that it should outlive. Give a folder outside {grid.folder}."
        )
    with manifest.writing(folder), ExitStack() as stack:
        if not grid.is_up():
            stack.enter_context(grid.in_turn())
            stack.enter_context(_database(grid))
        _use_local_tool(grid.plan(), "coordinator", "backup", folder)
        # Afterwards, so that the warehouses have every file that the coordinator's copy names.
        plan = grid.plan()
        for name in plan.replicas_of("warehouse"):
            _use_local_tool(plan, name, "backup", folder)
        write_private(folder / _GRID_FILE, msgspec.json.format(msgspec.json.encode(_identify(grid, plan.settings))))
    return manifest.read(folder)


def restore(grid: LocalGrid, folder: Path) -> Manifest:
    """The grid is left down."""
    _check_vacant(grid)
    found = manifest.verify(folder)
    if _GRID_FILE not in found.files:
        raise InvalidError(f"{folder} is the backup of one service. Restore it with --service.")
    identity = msgspec.json.decode((folder / _GRID_FILE).read_bytes(), type=_Identity)
    with grid.in_turn():
        _check_vacant(grid)
        grid.restoring_file.touch()
        flush(grid.folder)
        try:
            _erase(grid)
            _fill(grid, folder, identity)
        except BaseException:
            _erase(grid)
            grid.restoring_file.unlink()
            raise
        grid.restoring_file.unlink()
    return found


def has_moved(grid: LocalGrid, folder: Path) -> bool:
    """Whether a grid that was restored from there has other ports than it had."""
    before = msgspec.json.decode((folder / _GRID_FILE).read_bytes(), type=_Identity).ports
    return not before.items() <= grid.plan().settings.ports.items()


def back_up_service(service: str, folder: Path) -> Manifest:
    """As the IDLEGRID_* variables describe it."""
    with manifest.writing(folder):
        _use_tool(service, "backup", folder, os.environ)
    return manifest.read(folder)


def restore_service(service: str, folder: Path) -> Manifest:
    found, part = manifest.verify(folder), _part(service, os.environ)
    if not (folder / part).is_dir():
        held = [path.relative_to(folder) for path in (*folder.glob("coordinator"), *folder.glob("warehouses/*"))]
        raise InvalidError(f"the backup in {folder} has no {part}, only {', '.join(map(str, sorted(held)))}")
    _use_tool(service, "restore", folder, os.environ)
    return found


def lacking(folder: Path) -> list[str]:
    """The hashes of the files that a warehouse had to leave out of this backup, and that no other's part has."""
    lists = list(folder.glob(f"warehouses/*/{OMITTED_FROM_BACKUP}"))
    omitted = sorted({sha256 for path in lists for sha256 in path.read_text().split()})
    return [each for each in omitted if not any((path.parent / "files" / each[:2] / each).exists() for path in lists)]


def _identify(grid: LocalGrid, old: Settings) -> _Identity:
    public = [shared(name) for name, service in SERVICES.items() if service.shares_a_port]
    # Firewalls know these too.
    public += grid.plan().replicas_of("warehouse")
    options = old.options
    return _Identity(
        settings_file=str(grid.settings_file),
        # The other options describe this machine, its network and its servers.
        options=Options(workers=options.workers, cpus=options.cpus, replicas=options.replicas, tuning=options.tuning),
        ports={name: old.ports[name] for name in public},
        bootstrap_token=old.secrets.bootstrap_token,
        join_token=old.secrets.join_token,
        master_key=old.secrets.master_key,
        authority=old.authority,
    )


def _check_vacant(grid: LocalGrid) -> None:
    in_use = grid.folder.is_dir() and any(path != grid.lock_file for path in grid.folder.iterdir())
    if in_use and not grid.restoring_file.exists():
        raise ConflictError(
            f"{grid.folder} holds a grid, and restore overwrites nothing. "
            "Set IDLEGRID_HOME to a new folder, or run `idlegrid down` and move that one away."
        )


def _erase(grid: LocalGrid) -> None:
    grid.supervision.stop()
    empty_folder(grid.folder, but=(grid.lock_file, grid.restoring_file))


def _fill(grid: LocalGrid, folder: Path, identity: _Identity) -> None:
    fresh = settings.load(grid.settings_file)
    secrets = replace(
        fresh.secrets,
        bootstrap_token=identity.bootstrap_token,
        join_token=identity.join_token,
        master_key=identity.master_key or fresh.secrets.master_key,
    )
    # Logins and workers' tokens hold the old addresses. A copy beside its original must not answer at them.
    is_copy = os.path.exists(identity.settings_file)
    ports = {name: port for name, port in identity.ports.items() if not is_copy and is_free(LOOPBACK, port)}
    restored = replace(fresh, options=identity.options, secrets=secrets, ports=ports, authority=identity.authority)
    plan = Plan(grid.folder, restored).with_ports()
    settings.save(grid.settings_file, plan.settings)
    with _database(grid):
        for name in ["coordinator", *plan.replicas_of("warehouse")]:
            _use_local_tool(plan, name, "restore", folder)


@contextmanager
def _database(grid: LocalGrid) -> Iterator[None]:
    """Of a grid that is down, only the database runs. Should we be killed, `down` finds it like any other process."""
    plan, roster = grid.plan(), grid.supervision.roster
    plan.write_secrets()
    if (mongodb := plan.mongodb()) is None or "mongodb" in grid.supervision.running():
        yield
        return
    with roster.running(*mongodb.prepare()) as process:
        grid.supervision.wait_for(process, mongodb.ensure_user, START_TIMEOUT)
        yield


def _use_local_tool(plan: Plan, name: str, tool: str, folder: Path) -> None:
    spec = plan.service(name)
    _use_tool(spec.service, tool, folder, inheritable_env() | spec.env)


def _use_tool(service: str, tool: str, folder: Path, env: Mapping[str, str]) -> None:
    part = folder.absolute() / _part(service, env)
    if tool == "backup":
        private_folder(part.parent)
    command = [*SERVICES[service].command(), tool, str(part)]
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", umask=0o077
    )
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2].removeprefix(f"idlegrid {service}: ")
        error = InvalidError if done.returncode == 2 else UnavailableError
        raise error(f"the {tool} of {_part(service, env)} failed: {last_line or f'status {done.returncode}'}")


def _part(service: str, env: Mapping[str, str]) -> Path:
    """Where in a backup a service's data lies."""
    if service == "warehouse":
        return Path("warehouses", Path(env.get("IDLEGRID_WAREHOUSE_NAME") or warehouse_name(service)).name)
    return Path(service)
