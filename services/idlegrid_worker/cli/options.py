"""The options of a worker, which `start` and `install` share."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import GIB, MAX_CPUS, MAX_GPUS
from idlegrid_model.policies import GROUP_NAME
from idlegrid_model.units import parse_size
from idlegrid_worker.isolation import SANDBOXES
from idlegrid_worker.machine.engines import ENGINES
from idlegrid_worker.owner.policy import PRESETS
from idlegrid_worker.peers.options import ANY, NONE, read_ports

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

TOKEN_VARIABLE = "IDLEGRID_JOIN_TOKEN"

_LOG_LEVELS = ("debug", "info", "warning", "error")
_SIZES = ("memory", "disk", "cache_size")

Command = TypeVar("Command", bound=Callable[..., object])


@dataclass(frozen=True, slots=True)
class Options:
    join: str | None = field(default=None, repr=False)
    join_file: Path | None = None
    url: str | None = None
    tls_ca: Path | None = None
    plain_http: bool = False
    name: str | None = None
    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    disk: int | None = None
    group: str | None = None
    attr: dict[str, str] = field(default_factory=dict)
    directory: Path | None = None
    cache_size: int = 10 * GIB
    only_user: str | None = None
    policy: str = "desktop"
    sandbox: str = "auto"
    share: tuple[Path, ...] = ()
    containers: str = "auto"
    mpi_ports: range | None = None
    mpi_address: str = ANY
    log_level: str = "info"

    def arguments(self) -> list[str]:
        """What gives `start` these options from any folder. The token is never among them."""
        defaults = Options(join=self.join)
        names = [each.name for each in fields(self) if getattr(self, each.name) != getattr(defaults, each.name)]
        flags = {name: "--dir" if name == "directory" else f"--{name.replace('_', '-')}" for name in names}
        return [word for name in names for text in self._texts(name) for word in (flags[name], text)]

    def _texts(self, name: str) -> Iterator[str]:
        value = getattr(self, name)
        if name == "attr":
            yield from map("=".join, self.attr.items())
        elif name in _SIZES:
            power = max(power for power in range(5) if value % 1024**power == 0)
            yield f"{value // 1024**power}{'BKMGT'[power]}"
        elif isinstance(value, range):
            yield f"{value[0]}-{value[-1]}"
        elif name == "share":
            yield from map(os.path.abspath, self.share)
        else:
            is_path = isinstance(value, Path) or (name == "policy" and value not in PRESETS)
            yield os.path.abspath(value) if is_path else str(value)


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    try:
        size = None if text is None else parse_size(text)
    except InvalidError as error:
        raise click.BadParameter(str(error)) from None
    if size is not None and not 0 < size < 2**62:
        raise click.BadParameter(f"{text!r} must be more than zero, and of a size that exists")
    return size


def _group(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(GROUP_NAME, text):
        raise click.BadParameter(
            f"{text!r} is not a group's name: use up to 64 of a-z, 0-9, _, . and -, starting with a letter or digit"
        )
    return text


def _shares(context: click.Context, option: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Links stay, since jobs will use the path as it was typed. Where `..` leads depends on them."""
    return tuple(path.resolve() if ".." in path.parts else path.absolute() for path in paths)


def _attr(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not pairs:
        return {}
    from idlegrid_worker.cli.attr_option import read_attr

    try:
        return read_attr(pairs)
    except InvalidError as error:
        raise click.BadParameter(str(error)) from None


def _ports(context: click.Context, option: click.Parameter, text: str) -> range | None:
    try:
        return read_ports(text)
    except InvalidError as error:
        raise click.BadParameter(str(error)) from None


def _policies(context: click.Context, option: click.Parameter, typed: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    return [*(CompletionItem(name) for name in PRESETS if name.startswith(typed)), CompletionItem(typed, "file")]


_OPTIONS = (
    click.option("--join", metavar="TOKEN", help=f"A worker's token. By default, ${TOKEN_VARIABLE}."),
    click.option("--join-file", type=click.Path(dir_okay=False, path_type=Path), help="A file that holds the token."),
    click.option("--url", metavar="URL", help="The grid's address. By default, the one in the token."),
    click.option(
        "--tls-ca",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        envvar="IDLEGRID_TLS_CA_FILE",
        help="Trust these certificate authorities too, unless the token pins one.",
    ),
    # It takes a value so that installing again can take it back.
    click.option(
        "--plain-http",
        type=bool,
        is_flag=False,
        flag_value=True,
        default=False,
        metavar="[no]",
        envvar="IDLEGRID_PLAIN_HTTP",
        help="Allow http:// to other machines, which the network can read and change.",
    ),
    click.option("--name", metavar="NAME", help="What the grid calls this worker. By default, the host's name."),
    click.option("--cpus", type=click.IntRange(1, MAX_CPUS), metavar="N", help="CPUs to offer. By default, all."),
    click.option(
        "--memory", metavar="SIZE", callback=_size, help="Memory to offer, such as 8G. By default, half of a desktop's."
    ),
    click.option(
        "--gpus", type=click.IntRange(0, MAX_GPUS), metavar="N", help="NVIDIA GPUs to offer. By default, all."
    ),
    click.option(
        "--disk", metavar="SIZE", callback=_size, help="Disk for jobs and the cache. By default, all that is free."
    ),
    click.option(
        "--group", metavar="NAME", callback=_group, help="The group of workers whose policy this one follows."
    ),
    click.option(
        "--attr",
        metavar="NAME=EXPR",
        multiple=True,
        callback=_attr,
        help="A ClassAd attribute, such as 'Site=\"lab\"'. Requirements and Rank choose among jobs. Repeatable.",
    ),
    click.option(
        "--dir",
        "directory",
        type=click.Path(file_okay=False, path_type=Path),
        help="A new or empty folder for jobs, cache and results. By default, workers/NAME in idlegrid's home.",
    ),
    click.option(
        "--cache-size", metavar="SIZE", callback=_size, default="10G", help="Disk for inputs. By default, 10G."
    ),
    click.option("--only-user", metavar="NAME", help="Take only this user's jobs."),
    click.option(
        "--policy",
        metavar="desktop|dedicated|FILE",
        default="desktop",
        shell_complete=_policies,
        help="When jobs may run. By default, desktop: only while nobody uses this machine.",
    ),
    click.option("--sandbox", type=click.Choice(SANDBOXES), default="auto", help="By default, the system's best."),
    click.option(
        "--share",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        callback=_shares,
        help="A file or folder that sandboxed jobs may read. Repeatable.",
    ),
    click.option(
        "--containers",
        type=click.Choice(ENGINES),
        default="auto",
        envvar="IDLEGRID_CONTAINERS",
        help="The engine for jobs with an image. Docker is used only if it is named.",
    ),
    click.option(
        "--mpi-ports",
        metavar="FIRST-LAST",
        default=ANY,
        callback=_ports,
        help=f"The TCP ports at which other workers reach this one and its ranks. By default, {ANY}.",
    ),
    click.option(
        "--mpi-address",
        metavar="ADDRESS",
        default=ANY,
        help=f"The address, network or interface at which they do; {NONE} never opens a port. By default, {ANY}.",
    ),
    click.option(
        "--log-level", type=click.Choice(_LOG_LEVELS, case_sensitive=False), default="info", envvar="IDLEGRID_LOG_LEVEL"
    ),
)


def worker_options(command: Command) -> Command:
    """The command is called with the fields of `Options`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
