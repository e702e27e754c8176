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
        "run": ("_running", "Run a command, a workflow or an HTCondor file, and bring back its output."),
        "submit": ("_running", "Submit a command, a workflow or an HTCondor file, and print its id."),
        "attach": ("_running", "Carry on with an application as `run` would."),
        "plan": ("_plans", "Predict where and when a workflow's jobs will run."),
        "graph": ("_plans", "Draw a workflow's steps, in Mermaid or DOT."),
        "status": ("_applications", "Show one application, or list them."),
        "jobs": ("_applications", "List an application's jobs."),
        "why": ("_why", "Say why a job is not running, or a worker is idle."),
        "wait": ("_applications", "Wait for an application to end."),
        "logs": ("_applications", "Print what jobs wrote."),
        "events": ("_history", "Show what has happened to an application or a job."),
        "failures": ("_activity", "Group an application's failed and held jobs by their cause."),
        "timeline": ("_activity", "Show when each worker ran an application's jobs."),
        "fetch": ("_applications", "Download outputs."),
        "verify": ("_signatures", "Check a signed application and its outputs."),
        "cancel": ("_actions", "Stop jobs for good."),
        "hold": ("_actions", "Keep jobs from running until they are released."),
        "release": ("_actions", "Let held jobs run."),
        "retry": ("_actions", "Run again what did not succeed."),
        "amend": ("_levels", "Change an application's deadline or budget."),
        "delete": ("_history", "Delete applications or jobs, with their logs and outputs."),
        "share": ("_sharing", "Let others read an application, or use a module or a hosted application."),
        "unshare": ("_sharing", "Stop sharing something."),
        "shared": ("_sharing", "List what others have shared with you."),
        "reservation": ("_reservations", "Request, confirm, list and cancel CPUs at an agreed time and price."),
        "module": ("_modules", "Add, list and remove versioned programs."),
        "schema": ("_schema", "Print the JSON Schema of workflow files, for editors."),
        "hosted": ("_hosted", "Add, list, show and remove workflows that are run by name."),
        "classad": ("_classad", "Try out a ClassAd expression."),
        "condor": ("_condor", "Explain an HTCondor submit or DAG file, or convert it to a workflow file."),
    },
    "Using a grid": {
        "login": ("_accounts", "Choose the grid to use from now on."),
        "logout": ("_accounts", "Forget the saved login."),
        "info": ("_accounts", "Show the grid's addresses and version."),
        "console": ("_console", "Open the web console, signed in."),
        "tls-authority": ("_tls", "Print the certificate of the grid's authority, for curl and browsers."),
        "quota": ("_quotas", "Show your quotas, and how much of each you use."),
        "usage": ("_usage", "Report what was used and what it cost, by user, application, group and period."),
        "prices": ("_usage", "Show what time on workers costs, or set the default."),
        "top": ("_top", "Watch the grid's workers, queue, users and applications."),
        "activity": ("_activity", "Show the grid's queue, throughput and CPU hours over time."),
        "workers": ("_workers", "List the grid's workers; show, drain or resume one."),
        "completion": ("_completion", "Print the script with which your shell completes these commands."),
        "signers": ("_signatures", "Print the authorities that the grid takes signed jobs under."),
        "token": ("_identities", "Create, list and revoke tokens."),
    },
    "Looking after a grid": {
        "doctor": ("_admin", "Say what is broken, and what to do."),
        "queues": ("_queues", "List the broker's queues; peek, replay or purge parked messages."),
        "warehouses": ("_admin", "List the warehouses, repair their copies, or forget one."),
        "user": ("_policies", "Add, list and remove users; set their shares, limits and groups."),
        "machine": ("_identities", "List the machines that have enrolled, or revoke one."),
        "volunteers": ("_volunteers", "Make, list and revoke links that let anyone's browser work for the grid."),
        "group": ("_policies", "List groups of workers; set their hours, disk, users and prices."),
        "flock": ("_flock", "Let jobs run in other grids, and choose whose jobs this one takes."),
        "audit": ("_audit", "List administrative acts and refusals."),
        "retention": ("_admin", "Show or set how long ended applications are kept."),
        "migrate": ("_admin", "Apply the migrations that an upgrade has left waiting."),
    },
    "Running a grid": {
        "up": ("_local_grid", "Start a grid on this machine, in the background."),
        "down": ("_local_grid", "Stop the grid on this machine. Its data stays."),
        "ps": ("_local_grid", "List the processes of the grid on this machine."),
        "scale": ("_local_grid", "Set how many replicas of a service run on this machine."),
        "restart": ("_local_grid", "Restart the grid's processes on this machine, one at a time."),
        "backup": ("_backups", "Copy the data of the grid on this machine to a folder."),
        "restore": ("_backups", "Make a grid on this machine from a backup."),
        "serve": ("_local_grid", "Run one service in the foreground."),
        "servers": ("_servers", "Make certificates and users for your own RabbitMQ and MongoDB."),
        "worker": ("_worker", "Lend this machine to a grid."),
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
