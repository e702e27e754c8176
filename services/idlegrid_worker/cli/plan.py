"""Checks a worker's options, and works out what it will offer. It changes nothing on the machine."""

import os
import shutil
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import click

from idlegrid_model import VERSION
from idlegrid_model.addresses import API_PREFIX, WORKER_SOCKET_PATH
from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.limits import MIB
from idlegrid_model.platforms import this_platform
from idlegrid_model.promotions import ALLOWS_PROMOTION, ALLOWS_RECRUITMENT
from idlegrid_model.protocol import Ad, Attributes
from idlegrid_model.tokens import Token, parse_token, pasted_token
from idlegrid_runtime.proxies import proxy_for
from idlegrid_runtime.trust import PIN_VARIABLE, Trust
from idlegrid_worker import system
from idlegrid_worker.cli.options import TOKEN_VARIABLE, Options
from idlegrid_worker.machine.attributes import detected_attributes
from idlegrid_worker.machine.gpus import VISIBLE_DEVICES, Gpus, detect_gpus
from idlegrid_worker.owner.policy import NO_CAP, Policy, load_policy
from idlegrid_worker.owner.rules import Rules, plain_rules
from idlegrid_worker.peers.options import ANY, NONE
from idlegrid_worker.text import decoded

_LONGEST_NAME = 200


class Plan(NamedTuple):
    token: Token
    address: str
    trust: Trust
    ad: Ad
    gpus: Gpus
    folder: Path
    disk: int | None
    policy: Policy
    rules: Rules


def check(options: Options) -> Plan:
    """Raises click.UsageError."""
    try:
        return _plan(options, load_policy(options.policy))
    except InvalidError as error:
        raise click.UsageError(str(error)) from None


def _plan(options: Options, policy: Policy) -> Plan:
    if policy.recruitment is None:
        policy = policy._replace(recruitment=_may_trust_a_master(options, policy))
    token = _own_token(options) or _token(options.join, options.join_file)
    if not options.url and token.url and not _is_address(token.url):
        raise click.UsageError("the token looks incomplete; check that it was copied whole")
    address, gpus = _address(options.url or token.url), _gpus(options.gpus)
    if not token.pin and (pin := os.environ.get(PIN_VARIABLE)):
        token = Token(token.secret, token.url or address, pin)
    trust, ad = _trust(options, token, address), _ad(options, policy, gpus)
    _warn_of_bare_words(ad)
    _check_mpi_address(options.mpi_address)
    folder = options.directory or _default_folder(ad.name)
    return Plan(token, address, trust, ad, gpus, folder, _disk(options, policy, folder), policy, _rules(policy, ad))


def _trust(options: Options, token: Token, address: str) -> Trust:
    ca_file = os.path.abspath(options.tls_ca) if options.tls_ca else None
    trust = Trust(token.pin, ca_file, options.plain_http).towards(address)
    try:
        trust.check(address)
    except GridError as error:
        raise click.UsageError(str(error)) from None
    if trust.pin or trust.ca_file:
        trust.context()
    # aiohttp would hold the proxy's own certificate to the pin.
    if trust.pin and (proxy_for(address) or "").lower().startswith("https:"):
        raise click.UsageError("a pinned grid cannot be reached through an https:// proxy; give its http:// address")
    return trust


def _ad(options: Options, policy: Policy, gpus: Gpus) -> Ad:
    cpus = policy.cpus.offer(system.usable_cpus(), options.cpus)
    memory = policy.memory.offer(system.total_memory(), options.memory)
    # Jobs are matched in whole MiB, and one must be able to ask for just what the worker has.
    memory += -memory % MIB
    return Ad(
        name=_name(socket.gethostname() if options.name is None else options.name, "--name"),
        platform=this_platform(),
        version=VERSION,
        cpus=cpus,
        memory=memory,
        has_bash=system.has_bash(),
        only_user=None if options.only_user is None else _name(options.only_user, "--only-user"),
        gpus=len(gpus.devices),
        group=options.group,
        attributes=detected_attributes(cpus, memory, gpus.devices) | _consents(options, policy),
        attr=options.attr,
        signed_by=list(policy.signed_by.fingerprints) if policy.signed_by else [],
    )


def _consents(options: Options, policy: Policy) -> Attributes:
    can_lead = os.name == "posix" and options.mpi_address != NONE
    return {ALLOWS_PROMOTION: policy.promotion and can_lead, ALLOWS_RECRUITMENT: bool(policy.recruitment)}


def _may_trust_a_master(options: Options, policy: Policy) -> bool:
    """A master could send any job under any user's name, which without a sandbox reaches the owner's files."""
    return options.only_user is None and (options.sandbox != "none" or policy.is_unconditional)


def _default_folder(name: str) -> Path:
    from idlegrid_worker.folder import default_folder

    return default_folder(name)


def _disk(options: Options, policy: Policy, folder: Path) -> int | None:
    if policy.disk == NO_CAP:
        return options.disk
    nearest = next(filter(os.path.exists, (folder, *folder.absolute().parents)), os.curdir)
    return policy.disk.offer(shutil.disk_usage(nearest).total, options.disk)


def _rules(policy: Policy, ad: Ad) -> Rules:
    if not policy.formulas:
        return plain_rules(policy)
    from idlegrid_worker.owner.formulas import bind

    return bind(policy, ad)


def _gpus(count: int | None) -> Gpus:
    found = detect_gpus(os.environ, wanted=count != 0)
    if count is not None and count > len(found.devices):
        advice = found.failure or f"see `nvidia-smi -L` and ${VISIBLE_DEVICES}"
        raise click.UsageError(f"--gpus {count} is more than the {len(found.devices)} detected; {advice}")
    return found._replace(devices=found.devices[:count])


def _warn_of_bare_words(ad: Ad) -> None:
    if ad.attr:
        from idlegrid_worker.cli.attr_option import attr_warnings

        for warning in attr_warnings(ad):
            click.echo(f"Warning: --attr {warning}", err=True)


def _check_mpi_address(choice: str) -> None:
    """One that is missing is no error: at boot, the network may come up after the worker."""
    if choice != ANY:
        from idlegrid_worker.machine.interfaces import check_choice

        try:
            if warning := check_choice(choice):
                click.echo(f"Warning: --mpi-address {warning}", err=True)
        except InvalidError as error:
            raise click.UsageError(f"--mpi-address {error}") from None


def _own_token(options: Options) -> Token | None:
    """A machine that has enrolled needs no join token."""
    if options.join is not None or options.join_file is not None or os.environ.get(TOKEN_VARIABLE):
        return None
    from idlegrid_worker.folder import read_identities

    name = socket.gethostname() if options.name is None else options.name
    enrolled = [each for each in read_identities(options.directory or _default_folder(name)) if each.is_enrolled]
    if enrolled and name not in (each.name for each in enrolled):
        raise click.UsageError(f"it enrolled as {enrolled[0].name!r}; give that --name, or a join token to enrol anew")
    return next((parse_token(each.token) for each in enrolled if each.name == name), None)


def _token(given: str | None, file: Path | None) -> Token:
    if given is not None and file is not None:
        raise click.UsageError("give --join or --join-file, not both")
    if given and os.path.isfile(given):
        raise click.UsageError(f"{given!r} is a file; for the token in it, write --join-file in place of --join")
    try:
        text = decoded(file.read_bytes()) if file else given or os.environ.get(TOKEN_VARIABLE)
    except OSError as error:
        raise click.UsageError(f"cannot read --join-file {file}: {error.strerror}") from None
    if not text or not text.strip():
        lack = f"{file} is empty" if file else f"give --join TOKEN or --join-file FILE, or set {TOKEN_VARIABLE}"
        again = "" if file else ". A worker that has enrolled needs none, given the --name and --dir that it had"
        raise click.UsageError(f"{lack}; `idlegrid token create --role worker` makes a token{again}")
    try:
        return pasted_token(text)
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
