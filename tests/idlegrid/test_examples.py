"""Every command's help has an example, and every example parses."""

import shlex

import click
import pytest

from idlegrid.cli import _root
from idlegrid_worker.cli import worker

_OPERATORS = {"|", ">", ">>", "<", "&&", ";"}


def _child(group, name):
    return worker if (group, name) == (_root, "worker") else group.get_command(click.Context(group), name)


def _commands(command=_root, path=()):
    yield path, command
    for name in command.list_commands(click.Context(command)) if isinstance(command, click.Group) else ():
        yield from _commands(_child(command, name), (*path, name))


def _parse(line):
    """As far as the command that it names, whose path it returns. Nothing is run."""
    words = shlex.split(line, comments=True)
    program, *args = words[: next((at for at, word in enumerate(words) if word in _OPERATORS), None)]
    assert program == "idlegrid"
    command, ctx, path = _root, None, ()
    while True:
        subcommand = args[0] if isinstance(command, click.Group) and args and args[0][0] != "-" else None
        if subcommand is None:
            command.make_context(command.name, [arg for arg in args if arg != "--help"], ctx)
            return path
        ctx, command, path, args = (
            click.Context(command, ctx),
            _child(command, subcommand),
            (*path, subcommand),
            args[1:],
        )
        assert command is not None, f"{subcommand} is no command"


def test_every_help_ends_with_examples_that_parse(here):
    (here / "results").mkdir()
    commands = dict(_commands())
    assert {("run",), ("module", "add"), ("worker", "install")} < set(commands)
    for path, command in commands.items():
        help = command.get_help(click.Context(command, info_name=" ".join(["idlegrid", *path])))
        _, heading, rest = help.rpartition("  Example")
        assert heading, f"`idlegrid {' '.join(path)} --help` has no example"
        lines = rest.splitlines()[1:]
        assert any(path == named[: len(path)] for named in [_parse(line) for line in lines]), path


@pytest.mark.parametrize("line", ["jobs", "jobs 17 --tsv", "jobs 17 --state lost", "worker start --cpus many"])
def test_a_wrong_example_would_not_parse(line):
    with pytest.raises(click.UsageError):
        _parse(f"idlegrid {line}")
