"""`idlegrid worker`."""

from importlib import import_module
from typing import Any

import click

# Each command's module, and its examples. A module is loaded only if it is used, so that a running worker does not
# carry the others in its memory.
_COMMANDS = {
    "start": ("start", "start --join-file token.txt", "start --join-file token.txt --policy dedicated --cpus 16"),
    "status": ("owner", "status", "status --json"),
    "pause": ("owner", "pause", "pause --dir /srv/idlegrid"),
    "resume": ("owner", "resume", "resume --dir /srv/idlegrid"),
    "install": ("install", "install --join-file token.txt --group library", "install --memory 8G --dry-run"),
    "uninstall": ("install", "uninstall", "uninstall --dry-run"),
}


def _epilog(*examples: str) -> str:
    return "\n".join(["\b", "Examples:", *(f"  idlegrid worker {example}" for example in examples)])


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, *examples = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), cmd_name)
        command.epilog = _epilog(*examples)
        return command

    def __call__(self, *args: Any, **options: Any) -> Any:
        # click would make the variable's name from the program's, which has a space.
        return super().__call__(*args, complete_var="_IDLEGRID_WORKER_COMPLETE", **options)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_epilog("start --join-file token.txt", "status"),
)
def worker() -> None:
    """Lend this machine to a grid."""
