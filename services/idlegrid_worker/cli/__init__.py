"""`idlegrid worker`."""

from importlib import import_module

import click

# Each is loaded only if it is used, so that a running worker does not carry the others in its memory.
_MODULES = {
    "start": "start",
    "status": "owner",
    "pause": "owner",
    "resume": "owner",
    "install": "install",
    "uninstall": "install",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
def worker() -> None:
    """Lend this machine to a grid."""
