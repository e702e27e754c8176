"""What each argument and option is completed with. Mostly its metavar says: `APP|JOB`, `FILE`, `SIZE|none`."""

import re
from collections.abc import Iterator
from functools import partial

import click
from click.shell_completion import CompletionItem

from idlegrid.cli._completion import names
from idlegrid.cli._completion.names import Source, ask
from idlegrid_model.platforms import PROCESSORS, SYSTEMS, WASM

_FILES = {"FILE", "PATH", "GLOB", "ARCHIVE", "IMAGE", "AD", "COMMAND"}

_BY_NAME: dict[str, Source] = {
    "user": names.users,
    "users": names.users,
    "administrators": names.users,
    "worker": names.workers,
    "module": names.modules,
    "hosted": names.hosted,
    "queue": names.parked_queues,
    "group": names.worker_groups,
    "groups": names.user_groups,
    "allowed": names.user_groups,
    "preferred": names.user_groups,
    "without": names.warehouses,
    "step": names.steps,
    "reservation": names.reservations,
}
_BY_GROUP: dict[str, Source] = {
    "workers": names.workers,
    "module": names.modules,
    "hosted": names.hosted,
    "user": names.users,
    "group": names.worker_groups,
    "machine": names.machines,
    "warehouses": names.warehouses,
    "token": names.tokens,
    "reservation": names.reservations,
}
"""For the first argument of their subcommands."""


def add_completions(command: click.Command, group: str = "") -> None:
    for name, subcommand in getattr(command, "commands", {}).items():
        add_completions(subcommand, "" if (command.name, name) == ("user", "add") else str(command.name))
    for parameter in command.params:
        if not isinstance(parameter.type, click.Choice | click.Path):
            is_subject = isinstance(parameter, click.Argument) and parameter.name in ("name", "id")
            source = (_BY_GROUP.get(group) if is_subject else None) or _BY_NAME.get(str(parameter.name))
            parameter.shell_complete = partial(_complete, parameter, source)  # type: ignore[method-assign]


def _complete(
    parameter: click.Parameter, source: Source | None, ctx: click.Context, typed: str
) -> list[CompletionItem]:
    metavar = parameter.metavar or str(parameter.name).upper()
    kinds = set(re.findall("[A-Z]+", metavar))
    head = typed[: typed.rfind(",") + 1] if "," in metavar else ""
    if source is None and "APP" in kinds and (typed[:1].isdigit() or not kinds & _FILES):
        takes_jobs = "JOB" in kinds or ctx.command.name == "jobs"
        source = names.targets if takes_jobs else names.applications
    offered = [*ask(source, ctx, typed.removeprefix(head))] if source else []
    if "VERSION" not in kinds and source in (names.modules, names.hosted):
        offered = [(name, help) for name, help in offered if "@" not in name]
    # A name that starts with a dash would be taken for an option.
    found = [CompletionItem(head + name, help=help) for name, help in offered if not name.startswith("-")]
    found += map(CompletionItem, _fixed_words(metavar))
    found = [item for item in found if item.value.startswith(typed)]
    # A parameter's value is often a file.
    return [*found, CompletionItem(typed, "file")] if kinds & _FILES or parameter.name == "set" else found


def _fixed_words(metavar: str) -> Iterator[str]:
    for choice in metavar.strip("[].").split("|"):
        if choice == "PLATFORM":
            yield from (f"{system}-{processor}" for system in SYSTEMS for processor in PROCESSORS)
            yield WASM
        elif choice == "SERVICE":
            from idlegrid_local.services import SERVICES

            yield from (*SERVICES, "worker", "rabbitmq", "mongodb")
        elif choice.isalpha() and choice.islower():
            yield choice
