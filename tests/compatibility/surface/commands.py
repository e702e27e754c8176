"""The commands, with their arguments and options, and the exit statuses."""

import json

import click

from idlegrid.cli import _exits, _root
from idlegrid_worker.cli import worker
from tests.compatibility.facts import NO_DEFAULT, bounded, fact


def all_commands(command=_root, name="idlegrid"):
    """`idlegrid worker` hands over to a program of its own."""
    command = worker if name == "idlegrid worker" else command
    yield name, command
    context = click.Context(command)
    for each in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from all_commands(command.get_command(context, each), f"{name} {each}")


def facts():
    for name, command in all_commands():
        yield from command_facts(name, command)
    for name, status in vars(_exits).items():
        if isinstance(status, int) and name.isupper():
            yield f"exit status {status} means {name.lower().replace('_', ' ')}"


def command_facts(name, command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    spellings = {each: [f"argument {place}"] for place, each in enumerate(arguments, 1)}
    spellings |= {each: each.opts + each.secondary_opts for each in command.params if not _is_no_option(each)}
    needed = [names[-1] for each, names in spellings.items() if each.required]
    has_no_use_alone = isinstance(command, click.Group) and not command.invoke_without_command
    yield fact(name, "requires", needed + ["a subcommand"] * has_no_use_alone)
    for parameter, names in spellings.items():
        for spelling in names:
            yield fact(f"{name} {spelling}", "takes", _kinds(parameter), _default(parameter))
            if parameter.envvar:
                yield f"{name} {spelling} reads {parameter.envvar}"


def _is_no_option(parameter):
    return isinstance(parameter, click.Argument) or parameter.hidden


def _kinds(parameter):
    if getattr(parameter, "is_flag", False):
        return ["no value"]
    type = parameter.type
    if isinstance(type, click.Choice):
        kinds = list(map(str, type.choices))
    else:
        name = "path" if isinstance(type, click.Path) else type.name.removesuffix(" range")
        kinds = [bounded(name, getattr(type, "min", None), getattr(type, "max", None))]
    # A step's keys are all `multiple` to click, and `_one` then refuses a second.
    repeats = parameter.nargs == -1 or (parameter.multiple and getattr(parameter.callback, "__name__", "") != "_one")
    return kinds + ["several"] * repeats + ["no value"] * getattr(parameter, "_flag_needs_value", False)


def _default(parameter):
    default = parameter.to_info_dict()["default"]
    if parameter.required or (getattr(parameter, "is_flag", False) and not default):
        return NO_DEFAULT
    return "that of this machine" if callable(default) else json.dumps(default)
