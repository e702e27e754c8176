"""`idlegrid worker install` and `uninstall`."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.tokens import Token, parse_token
from idlegrid_worker.cli.options import TOKEN_VARIABLE, Options, worker_options
from idlegrid_worker.cli.plan import check
from idlegrid_worker.cli.reports import in_a_line
from idlegrid_worker.folder import check_is_a_workers, is_in_use
from idlegrid_worker.installer import launchd, steps, survey, systemd, windows
from idlegrid_worker.installer.layout import Layout, Manager, Record, Target
from idlegrid_worker.owner.inquiry import inquire
from idlegrid_worker.owner.panel import Panel
from idlegrid_worker.owner.policy import PRESETS
from idlegrid_worker.owner.status import Status

START_PATIENCE = 45.0
_DIAL_PATIENCE = 5.0
_PAUSE = 0.1
_MANAGERS: dict[str, Manager] = {"linux": systemd, "macos": launchd, "windows": windows}
_ANY_TOKEN = str(Token("none", "https://grid.invalid"))

_dry_run = click.option("--dry-run", is_flag=True, help="Show what would be written and run, and change nothing.")
_json = click.option("--json", "as_json", is_flag=True, help="Print the folder and the steps as JSON.")


@click.command()
@worker_options
@_dry_run
@_json
@click.pass_context
def install(context: click.Context, /, dry_run: bool, as_json: bool, **values: Any) -> None:
    """Start a worker now and at every boot. Installing again keeps the token and the options that are not given."""
    with _explained():
        target, earlier = _find(context, dry_run)
        manager = _MANAGERS[target.system]
        options = _merged(context, values, target, earlier)
        layout = _layout(target, options, earlier, dry_run)
        if options.url and context.get_parameter_source("url") is not ParameterSource.COMMANDLINE:
            _check_kept_url(layout, options.url)
        reached = [
            layout.folder,
            *map(str, options.share),
            *([os.path.abspath(options.tls_ca)] if options.tls_ca else []),
        ]
        if target.machine_wide and (fault := survey.reach_fault(target, manager.ACCOUNT, reached)):
            _object(fault, dry_run)
        _carry_out(layout, manager.install(layout), dry_run, as_json)
    if dry_run:
        return
    status, log = _await_start(Panel(target.root + layout.folder)), manager.where_is_the_log(layout)
    if not status.running:
        raise click.ClickException(f"the worker is installed, but is not running. Its log says why: {log}")
    if not status.connected:
        _warn(f"the worker has not reached the grid yet, and keeps trying. Its log says why: {log}")
    click.echo(f"Installed. {in_a_line(status)}\nIts log: {log}", err=as_json)


@click.command()
@_dry_run
@_json
@click.pass_context
def uninstall(context: click.Context, /, dry_run: bool, as_json: bool) -> None:
    """Stop the installed worker, and remove its service, account, token and folder."""
    with _explained():
        target, record = _find(context, dry_run)
        manager = _MANAGERS[target.system]
        layout = Layout(target, record or Record(manager.default_folder(target)))
        is_there = os.path.isdir(target.root + target.settings)
        if is_there:
            _check_folder(layout, f"{layout.folder} is no longer the worker's; move it away, and run this again")
        _carry_out(layout, manager.uninstall(layout) if is_there else [], dry_run, as_json)
    if not (is_there and dry_run):
        click.echo("Uninstalled." if is_there else "No worker is installed here.", err=as_json)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (InvalidError, OSError) as error:
        raise click.UsageError(str(error)) from None
    except GridError as error:
        raise click.ClickException(f"{error}\nMend that and run this again") from None


def _find(context: click.Context, dry_run: bool) -> tuple[Target, Record | None]:
    target = context.find_object(Target) or survey.this_machine()
    record = survey.read_record(target)
    if not target.may_change:
        _object("this needs an administrator: open the terminal with 'Run as administrator'", dry_run)
    if record is None and survey.read_record(target._replace(machine_wide=True)):
        raise InvalidError("a worker is installed for the whole machine; run this as root, with sudo")
    return target, record


def _merged(context: click.Context, values: dict[str, Any], target: Target, earlier: Record | None) -> Options:
    if earlier is None:
        return Options(**values)
    given = {name for name in values if context.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    replaced = {flag for option in context.command.params if option.name in given for flag in option.opts}
    policy = earlier.policy if earlier.policy in PRESETS else target.root + earlier.policy
    pairs = [("--policy", policy), *zip(earlier.options[::2], earlier.options[1::2], strict=False)]
    try:
        kept = context.command.make_context(None, [word for pair in pairs if pair[0] not in replaced for word in pair])
    except click.UsageError as error:
        raise InvalidError(f"an option of the installed worker must be given anew. {error.format_message()}") from None
    return Options(**{name: (values if name in given else kept.params)[name] for name in values})


def _layout(target: Target, options: Options, earlier: Record | None, dry_run: bool) -> Layout:
    usual = earlier.folder if earlier else _MANAGERS[target.system].default_folder(target)
    folder = os.path.realpath(options.directory) if options.directory else usual
    if earlier and folder != usual:
        raise InvalidError(f"the installed worker's folder is {usual}; to move it, uninstall first")
    is_preset = options.policy in PRESETS
    others = replace(options, join_file=None, directory=None, policy=Options().policy).arguments()
    record = Record(folder, options.policy if is_preset else target.policy_file, tuple(others))
    source = None if is_preset else os.path.abspath(options.policy)
    layout = Layout(target, record, policy_source=source, is_upgrade=earlier is not None)
    _check_folder(layout, f"{folder} is not empty, and is not a worker's folder; give --dir a new or empty one")
    if not earlier and not dry_run and is_in_use(target.root + folder):
        raise InvalidError(f"a worker is running in {folder}; stop it, or give another --dir")
    if options.join is None and options.join_file is None and not os.environ.get(TOKEN_VARIABLE):
        options = replace(options, join=survey.read_token(target.root + layout.token_file))
        if options.join is None and dry_run:
            _warn("a real run needs a token: give --join TOKEN or --join-file FILE")
            options = replace(options, join=_ANY_TOKEN)
    has_token = os.path.lexists(target.root + layout.token_file)
    plan = check(options)
    signers = plan.policy.signed_by.certificates if plan.policy.signed_by else None
    return replace(layout, token=str(plan.token), has_token=has_token, signers=signers)


def _check_kept_url(layout: Layout, url: str) -> None:
    """A token tells its grid only by the address in it."""
    try:
        before = parse_token(survey.read_token(layout.target.root + layout.token_file) or "").url
    except GridError:
        before = None
    if (now := parse_token(layout.token).url) not in (None, before, url) and layout.token != _ANY_TOKEN:
        raise InvalidError(
            f"this token is for the grid at {now}, but the installed worker has --url {url}, and would send it there;"
            " give --url with the address to use"
        )


def _check_folder(layout: Layout, objection: str) -> None:
    try:
        check_is_a_workers(layout.target.root + layout.folder)
    except InvalidError:
        raise InvalidError(objection) from None
    except OSError as error:
        # Only a dry run gets this far without the right to look.
        if layout.target.may_change:
            raise InvalidError(f"cannot use {layout.folder} as the worker's folder: {error.strerror}") from None


def _carry_out(layout: Layout, todo: list[steps.Step], dry_run: bool, as_json: bool) -> None:
    for step in todo:
        if not dry_run and (warning := steps.perform(step, layout.target.root)):
            _warn(warning)
        elif dry_run and not as_json:
            click.echo(steps.describe(step, layout.target.system))
    if as_json:
        click.echo(json.dumps({"folder": layout.folder, "steps": list(map(steps.as_data, todo))}, indent=2))


def _await_start(panel: Panel) -> Status:
    """Until it has reached the grid, has had time to, or has stopped again."""
    deadline, was_running = time.monotonic() + START_PATIENCE, False
    while True:
        [status] = inquire([panel], probing=False)
        if status.connected or (was_running and not status.running) or time.monotonic() > deadline:
            return status
        if status.running and not was_running:
            deadline, was_running = time.monotonic() + _DIAL_PATIENCE, True
        time.sleep(_PAUSE)


def _object(fault: str, dry_run: bool) -> None:
    if not dry_run:
        raise InvalidError(fault)
    _warn(f"a real run would stop: {fault}")


def _warn(text: str) -> None:
    click.echo(f"Warning: {text}", err=True)
