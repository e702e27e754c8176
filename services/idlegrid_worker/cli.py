"""`idlegrid worker`."""

import os
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import click

from idlegrid_model import VERSION
from idlegrid_model.addresses import API_PREFIX, WORKER_SOCKET_PATH
from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.limits import MAX_CPUS
from idlegrid_model.platforms import this_platform
from idlegrid_model.protocol import Ad
from idlegrid_model.tokens import Token, parse_token
from idlegrid_model.units import parse_size
from idlegrid_worker import system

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


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def worker() -> None:
    """Lend this machine to a grid."""


@worker.command()
@click.option("--join", metavar="TOKEN", help=f"A worker's token. By default, ${_TOKEN_VARIABLE}.")
@click.option("--join-file", type=click.Path(dir_okay=False, path_type=Path), help="A file that holds the token.")
@click.option("--url", metavar="URL", help="The grid's address. By default, the one in the token.")
@click.option("--name", metavar="NAME", help="What the grid calls this worker. By default, the host's name.")
@click.option("--cpus", type=click.IntRange(1, MAX_CPUS), metavar="N", help="CPUs to offer. By default, all.")
@click.option("--memory", metavar="SIZE", callback=_size, help="Memory to offer, such as 8G. By default, all.")
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder for jobs, cache and results. By default, workers/NAME in idlegrid's home.",
)
@click.option("--cache-size", metavar="SIZE", callback=_size, default="10G", help="Disk for inputs. By default, 10G.")
@click.option("--only-user", metavar="NAME", help="Take only this user's jobs.")
@click.option("--policy", metavar="dedicated", help="Required: jobs may run at any time.")
@click.option("--sandbox", metavar="none", help="Required: jobs can do all that your account can.")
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
    directory: Path | None,
    cache_size: int,
    only_user: str | None,
    policy: str | None,
    sandbox: str | None,
    log_level: str,
) -> None:
    """Run a worker in the foreground, until Ctrl-C. It only dials out, so it needs no open port."""
    if (policy, sandbox) != ("dedicated", "none"):
        raise click.UsageError(_CONSENT)
    token = _token(join, join_file)
    if not url and token.url and not _is_address(token.url):
        raise click.UsageError("the token looks incomplete; check that it was copied whole")
    address = _address(url or token.url)
    ad = Ad(
        name=_name(socket.gethostname() if name is None else name, "--name"),
        platform=this_platform(),
        version=VERSION,
        cpus=cpus or system.usable_cpus(),
        memory=memory or system.total_memory(),
        has_bash=shutil.which("bash") is not None,
        only_user=None if only_user is None else _name(only_user, "--only-user"),
    )
    # Imported late, so that help and usage errors come at once.
    from idlegrid_worker.agent import Settings
    from idlegrid_worker.folder import Folder, default_folder
    from idlegrid_worker.main import work

    chosen_by = "--dir" if directory else "--name or --dir"
    folder = Folder(directory or default_folder(ad.name), address, token.digest, chosen_by=chosen_by)
    try:
        with folder.claimed():
            work(Settings(address, str(token), ad, folder, cache_size), log_level)
    except InvalidError as error:
        raise click.UsageError(str(error)) from None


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
