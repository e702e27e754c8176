"""completion.

shells       each shell's script, and how words pass between it and click
parameters   what each argument and option is completed with
names        the ids and names that only the grid knows
"""

import sys

import click

from idlegrid.cli._completion.shells import SHELLS
from idlegrid.cli._examples import examples


@click.command(
    epilog=examples(
        "idlegrid completion bash > ~/.idlegrid.bash && echo '. ~/.idlegrid.bash' >> ~/.bashrc",
        "idlegrid completion zsh > ~/.idlegrid.zsh && echo '. ~/.idlegrid.zsh' >> ~/.zshrc",
        "idlegrid completion fish > ~/.config/fish/completions/idlegrid.fish",
    )
)
@click.argument("shell", type=click.Choice(list(SHELLS)))
def completion(shell: str) -> None:
    """Print the script with which a shell completes commands, options, paths, and the grid's ids and names.

    Install it once, as below, and open a new shell. It stays right when idlegrid is upgraded.
    """
    sys.stdout.buffer.write(SHELLS[shell].source_template.encode())
