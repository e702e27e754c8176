"""The `idlegrid` command. A subcommand's module is imported only when it is run, so that starting costs little."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._exits import debug_option, exit_status_of
from idlegrid.cli._interrupts import insistent_interrupts
from idlegrid_model import VERSION

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_COMPLETE = "_IDLEGRID_COMPLETE"

# Each command's module, and its line in the list of commands.
_SECTIONS = {
    "Running work": {
        "run": ("_work.running", "Run a command, a workflow or an HTCondor file, and bring back its output."),
        "submit": ("_work.running", "Submit a command, a workflow or an HTCondor file, and print its id."),
        "attach": ("_work.running", "Carry on with an application as `run` would."),
        "plan": ("_work.plans", "Predict where and when a workflow's jobs will run."),
        "graph": ("_work.plans", "Draw a workflow's steps, in Mermaid or DOT."),
        "status": ("_work.applications", "Show one application, or list them."),
        "jobs": ("_work.applications", "List an application's jobs."),
        "why": ("_work.why", "Say why a job is not running, or a worker is idle."),
        "wait": ("_work.applications", "Wait for an application to end."),
        "logs": ("_work.applications", "Print what jobs wrote."),
        "events": ("_work.history", "Show what has happened to an application or a job."),
        "failures": ("_using.activity", "Group an application's failed and held jobs by their cause."),
        "timeline": ("_using.activity", "Show when each worker ran an application's jobs."),
        "fetch": ("_work.applications", "Download outputs."),
        "verify": ("_work.signatures", "Check a signed application and its outputs."),
        "cancel": ("_work.actions", "Stop jobs for good."),
        "hold": ("_work.actions", "Keep jobs from running until they are released."),
        "release": ("_work.actions", "Let held jobs run."),
        "retry": ("_work.actions", "Run again what did not succeed."),
        "amend": ("_work.amend", "Change an application's deadline or budget."),
        "delete": ("_work.history", "Delete applications or jobs, with their logs and outputs."),
        "share": ("_work.sharing", "Let others read an application, or use a module or a hosted application."),
        "unshare": ("_work.sharing", "Stop sharing something."),
        "shared": ("_work.sharing", "List what others have shared with you."),
        "reservation": ("_work.reservations", "Request, confirm, list and cancel CPUs at an agreed time and price."),
        "module": ("_library.modules", "Add, list and remove versioned programs."),
        "schema": ("_library.schema", "Print the JSON Schema of workflow files, for editors."),
        "hosted": ("_library.hosted", "Add, list, show and remove workflows that are run by name."),
        "classad": ("_library.classad", "Try out a ClassAd expression."),
        "condor": ("_library.condor", "Explain an HTCondor submit or DAG file, or convert it to a workflow file."),
    },
    "Using a grid": {
        "login": ("_using.login", "Choose the grid to use from now on."),
        "logout": ("_using.login", "Forget the saved login."),
        "info": ("_using.login", "Show the grid's addresses and version."),
        "console": ("_using.console", "Open the web console, signed in."),
        "tls-authority": ("_using.tls", "Print the certificate of the grid's authority, for curl and browsers."),
        "quota": ("_using.quotas", "Show your quotas, and how much of each you use."),
        "usage": ("_using.usage", "Report what was used and what it cost, by user, application, group and period."),
        "prices": ("_using.usage", "Show what time on workers costs, or set the default."),
        "top": ("_using.top.command", "Watch the grid's workers, queue, users and applications."),
        "activity": ("_using.activity", "Show the grid's queue, throughput and CPU hours over time."),
        "workers": ("_using.workers", "List the grid's workers; show, drain or resume one."),
        "completion": ("_completion", "Print the script with which your shell completes these commands."),
        "signers": ("_work.signatures", "Print the authorities that the grid takes signed jobs under."),
        "token": ("_admin.tokens", "Create, list and revoke tokens."),
    },
    "Looking after a grid": {
        "doctor": ("_admin.doctor", "Say what is broken, and what to do."),
        "queues": ("_admin.queues", "List the broker's queues; peek, replay or purge parked messages."),
        "warehouses": ("_admin.warehouses", "List the warehouses, repair their copies, or forget one."),
        "user": ("_admin.users", "Add, list and remove users; set their shares, limits and groups."),
        "machine": ("_admin.machines", "List the machines that have enrolled, or revoke one."),
        "volunteers": ("_admin.volunteers", "Make, list and revoke links that let anyone's browser work for the grid."),
        "group": ("_admin.groups", "List groups of workers; set their hours, disk, users and prices."),
        "flock": ("_admin.flocks", "Let jobs run in other grids, and choose whose jobs this one takes."),
        "audit": ("_admin.audit", "List administrative acts and refusals."),
        "retention": ("_admin.retention", "Show or set how long ended applications are kept."),
        "migrate": ("_admin.migrate", "Apply the migrations that an upgrade has left waiting."),
    },
    "Running a grid": {
        "up": ("_local.grid", "Start a grid on this machine, in the background."),
        "down": ("_local.grid", "Stop the grid on this machine. Its data stays."),
        "ps": ("_local.grid", "List the processes of the grid on this machine."),
        "scale": ("_local.grid", "Set how many replicas of a service run on this machine."),
        "restart": ("_local.grid", "Restart the grid's processes on this machine, one at a time."),
        "backup": ("_local.backups", "Copy the data of the grid on this machine to a folder."),
        "restore": ("_local.backups", "Make a grid on this machine from a backup."),
        "serve": ("_local.grid", "Run one service in the foreground."),
        "servers": ("_local.servers", "Make certificates and users for your own RabbitMQ and MongoDB."),
        "worker": ("_local.worker", "Lend this machine to a grid."),
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, (module, _) in section.items()}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        for each in [command, *getattr(command, "commands", {}).values()]:
            if not any(parameter.name == "debug" for parameter in each.params):
                debug_option(each)
        if ctx.resilient_parsing:
            from idlegrid.cli._completion.parameters import add_completions

            add_completions(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """A group's own way would import every command, for its summary."""
        from click.shell_completion import CompletionItem

        rows = (row for section in _SECTIONS.values() for row in section.items())
        commands = [CompletionItem(name, help=summary) for name, (_, summary) in rows if name.startswith(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from idlegrid_model.words import suggestion

            ctx.fail(f"{args[0]!r} is not a command{suggestion(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(max(map(len, _MODULES))), summary) for name, (_, summary) in section.items()]
                )

    def invoke(self, ctx: click.Context) -> None:
        try:
            with insistent_interrupts():
                super().invoke(ctx)
            sys.stdout.flush()
        except click.exceptions.Exit:
            raise
        except (Exception, KeyboardInterrupt) as error:
            ctx.exit(exit_status_of(error, ctx))


@click.group(
    cls=_Root,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=examples(
        "idlegrid run --local -- echo hello",
        "idlegrid submit --array 1-1000 -- ./simulate {index}",
        "idlegrid status --watch",
        "idlegrid run --help",
    ),
)
@click.version_option(VERSION, message="idlegrid %(version)s")
@debug_option
def _root() -> None:
    """Idle PCs and servers as one machine for batch jobs and workflows."""
    from idlegrid.cli._output import set_up_streams

    set_up_streams()


def main(args: Sequence[str] | None = None) -> NoReturn:
    if os.environ.get(_COMPLETE):
        from idlegrid.cli._completion.shells import register_shells

        register_shells()
    _root.main(args, prog_name="idlegrid", complete_var=_COMPLETE, windows_expand_args=False)
