"""`idlegrid worker start`."""

import os
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import click

from idlegrid_model import VERSION
from idlegrid_model.addresses import API_PREFIX, WORKER_SOCKET_PATH
from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.limits import MAX_CPUS, MAX_GPUS, MIB
from idlegrid_model.platforms import this_platform
from idlegrid_model.policies import GROUP_NAME
from idlegrid_model.protocol import Ad
from idlegrid_model.tokens import Token, parse_token
from idlegrid_model.units import parse_size
from idlegrid_worker import system
from idlegrid_worker.allowance import Allowance
from idlegrid_worker.engines import ENGINES, detect_engine
from idlegrid_worker.gpus import VISIBLE_DEVICES, Gpus, detect_gpus
from idlegrid_worker.isolation import SANDBOXES, choose_isolation
from idlegrid_worker.machine import detected_attributes

_TOKEN_VARIABLE = "IDLEGRID_JOIN_TOKEN"
_LOG_LEVELS = ("debug", "info", "warning", "error")
_LONGEST_NAME = 200

_CONSENT = """this version has no desktop policy and no sandbox, so a worker starts only with

  --policy dedicated --sandbox none

That means that jobs run at any time, even while someone is using this machine, and that they
can read and change everything that your account can. Join only a grid whose users you trust."""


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


def _attr(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not pairs:
        return {}
    from idlegrid_worker.attr_option import read_attr

    try:
        return read_attr(pairs)
    except InvalidError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("--join", metavar="TOKEN", help=f"A worker's token. By default, ${_TOKEN_VARIABLE}.")
@click.option("--join-file", type=click.Path(dir_okay=False, path_type=Path), help="A file that holds the token.")
@click.option("--url", metavar="URL", help="The grid's address. By default, the one in the token.")
@click.option("--name", metavar="NAME", help="What the grid calls this worker. By default, the host's name.")
@click.option("--cpus", type=click.IntRange(1, MAX_CPUS), metavar="N", help="CPUs to offer. By default, all.")
@click.option("--memory", metavar="SIZE", callback=_size, help="Memory to offer, such as 8G. By default, all.")
@click.option("--gpus", type=click.IntRange(0, MAX_GPUS), metavar="N", help="NVIDIA GPUs to offer. By default, all.")
@click.option(
    "--disk", metavar="SIZE", callback=_size, help="Disk for jobs and the cache. By default, all that is free."
)
@click.option("--group", metavar="NAME", callback=_group, help="The group of workers whose policy this one follows.")
@click.option(
    "--attr",
    metavar="NAME=EXPR",
    multiple=True,
    callback=_attr,
    help="A ClassAd attribute, such as 'Site=\"lab\"'. Requirements and Rank choose among jobs. Repeatable.",
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder for jobs, cache and results. By default, workers/NAME in idlegrid's home.",
)
@click.option("--cache-size", metavar="SIZE", callback=_size, default="10G", help="Disk for inputs. By default, 10G.")
@click.option("--only-user", metavar="NAME", help="Take only this user's jobs.")
@click.option("--policy", metavar="dedicated", help="Required: jobs may run at any time.")
@click.option("--sandbox", type=click.Choice(SANDBOXES), default="auto", help="By default, the system's best.")
@click.option(
    "--share",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    multiple=True,
    help="A file or folder that sandboxed jobs may read. Repeatable.",
)
@click.option("--containers", type=click.Choice(ENGINES), default="auto", help="The engine for jobs with an image.")
@click.option(
    "--log-level", type=click.Choice(_LOG_LEVELS, case_sensitive=False), default="info", envvar="IDLEGRID_LOG_LEVEL"
)
def start(
    join: str | None,
    join_file: Path | None,
    url: str | None,
    name: str | None,
    cpus: int | None,
    memory: int | None,
    gpus: int | None,
    disk: int | None,
    group: str | None,
    attr: dict[str, str],
    directory: Path | None,
    cache_size: int,
    only_user: str | None,
    policy: str | None,
    sandbox: str,
    share: tuple[Path, ...],
    containers: str,
    log_level: str,
) -> None:
    """Run a worker in the foreground, until Ctrl-C. It only dials out, so it needs no open port."""
    if policy != "dedicated":
        raise click.UsageError(_CONSENT)
    token = _token(join, join_file)
    if not url and token.url and not _is_address(token.url):
        raise click.UsageError("the token looks incomplete; check that it was copied whole")
    address = _address(url or token.url)
    cpus, memory, offered = cpus or system.usable_cpus(), memory or system.total_memory(), _gpus(gpus)
    # Jobs are matched in whole MiB, and one must be able to ask for just what the worker has.
    memory += -memory % MIB
    ad = Ad(
        name=_name(socket.gethostname() if name is None else name, "--name"),
        platform=this_platform(),
        version=VERSION,
        cpus=cpus,
        memory=memory,
        has_bash=shutil.which("bash") is not None,
        only_user=None if only_user is None else _name(only_user, "--only-user"),
        gpus=len(offered.devices),
        group=group,
        attributes=detected_attributes(cpus, memory, offered.devices),
        attr=attr,
    )
    _warn_of_bare_words(ad)
    # Imported late, so that help and usage errors come at once.
    from idlegrid_worker.agent import Settings
    from idlegrid_worker.folder import Folder, default_folder
    from idlegrid_worker.main import work

    chosen_by = "--dir" if directory else "--name or --dir"
    folder = Folder(directory or default_folder(ad.name), address, token.digest, chosen_by=chosen_by)
    try:
        with folder.claimed():
            allowance = Allowance(memory)
            isolation = choose_isolation(sandbox, share, folder.root, allows_network=allowance.network)
            engine = detect_engine(containers, folder.root, tuple(map(str, share)))
            ad.attributes |= isolation.attributes | engine.attributes
            work(
                Settings(address, str(token), ad, folder, cache_size, disk, offered, isolation, allowance, engine),
                log_level,
            )
    except InvalidError as error:
        raise click.UsageError(str(error)) from None


def _gpus(count: int | None) -> Gpus:
    found = detect_gpus(os.environ, wanted=count != 0)
    if count is not None and count > len(found.devices):
        advice = found.failure or f"see `nvidia-smi -L` and ${VISIBLE_DEVICES}"
        raise click.UsageError(f"--gpus {count} is more than the {len(found.devices)} detected; {advice}")
    return found._replace(devices=found.devices[:count])


def _warn_of_bare_words(ad: Ad) -> None:
    if ad.attr:
        from idlegrid_worker.attr_option import attr_warnings

        for warning in attr_warnings(ad):
            click.echo(f"Warning: --attr {warning}", err=True)


def _token(given: str | None, file: Path | None) -> Token:
    if given is not None and file is not None:
        raise click.UsageError("give --join or --join-file, not both")
    try:
        text = file.read_text("utf-8-sig", errors="replace") if file else given or os.environ.get(_TOKEN_VARIABLE)
    except OSError as error:
        raise click.UsageError(f"cannot read --join-file {file}: {error.strerror}") from None
    if not text or not text.strip():
        lack = f"{file} is empty" if file else f"give --join TOKEN or --join-file FILE, or set {_TOKEN_VARIABLE}"
        raise click.UsageError(f"{lack}; `idlegrid token create --role worker` makes a token")
    try:
        return parse_token(text)
    except GridError as error:
        raise click.UsageError(str(error)) from None


def _address(url: str | None) -> str:
    if url is None:
        raise click.UsageError(
            "the token does not carry the grid's address; check that it is a worker's, or give --url"
        )
    if not _is_address(url):
        raise click.UsageError(f"{url!r} is not a grid's address; give --url one like https://grid.example.org")
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix(WORKER_SOCKET_PATH).removesuffix(API_PREFIX)
    return f"{parts.scheme}://{parts.netloc}{path}"


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool((parts.hostname or "").encode("idna")) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def _name(text: str, option: str) -> str:
    if not text.strip() or len(text) > _LONGEST_NAME or not text.isprintable():
        raise click.UsageError(f"{option} must be from 1 to {_LONGEST_NAME} printable characters")
    return text
