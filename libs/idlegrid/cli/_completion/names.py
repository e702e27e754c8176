"""The ids and names that only the grid knows, each with a few words about it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import click

if TYPE_CHECKING:
    from idlegrid._grid import Grid
    from idlegrid_model.hosted import Hosted
    from idlegrid_model.modules import Module
    from idlegrid_model.views import ApplicationStatus

PATIENCE = 1.5

_APPLICATIONS = 200
_JOBS = 100


class Question(NamedTuple):
    grid: "Grid"
    typed: str
    arguments: list[str]
    """Those that stand before the option whose value is being typed."""


Names = Iterator[tuple[str, str]]
Source = Callable[[Question], Names]


def ask(source: Source, ctx: click.Context, typed: str) -> list[tuple[str, str]]:
    """What has come after a moment. It never starts a grid, tries again or says why not."""
    found: list[tuple[str, str]] = []

    def gather(grid: "Grid") -> None:
        with suppress(Exception):
            for each in source(Question(grid, typed, ctx.args)):
                found.append(each)

    with suppress(Exception):
        # No timeout of a request covers looking up the host's name, or an answer that trickles.
        thread = threading.Thread(target=gather, args=(_grid(ctx),), daemon=True)
        thread.start()
        thread.join(PATIENCE)
    return found.copy()


def _grid(ctx: click.Context) -> "Grid":
    from idlegrid.cli._options import grid_as_it_is

    grid = grid_as_it_is(any(each.params.get("local") for each in (ctx, ctx.parent) if each))
    grid._connection = grid._connection.patient(0)
    return grid


def applications(question: Question) -> Names:
    from idlegrid_model.views import ApplicationPage

    def page(path: str) -> "list[ApplicationStatus]":
        return question.grid._connection.get(path, ApplicationPage, limit=_APPLICATIONS).applications

    yield from ((each.id, f"{each.name}, {each.state}") for each in page("/applications"))
    yield from ((each.id, f"{each.name}, {each.state}, {each.owner}'s") for each in page("/shared/applications"))


def targets(question: Question) -> Names:
    """Applications; after `17_` its jobs, after `17:` its steps, and after `17:search[` that step's jobs."""
    application, colon, rest = question.typed.partition(":")
    connection = question.grid._connection
    if "[" in rest:
        jobs = connection.job_page(application, step=rest.partition("[")[0], limit=_JOBS).jobs
        yield from ((f"{application}:{job.name}", job.state) for job in jobs)
    elif colon:
        yield from ((f"{application}:{name}", help) for name, help in _steps(question.grid, application))
    elif "_" in question.typed:
        application, _, number = question.typed.partition("_")
        # Of a million jobs, the one that is typed and those with one more digit.
        pages = [(question.typed, 1), (f"{question.typed}0", 10)] if number else [(None, _JOBS)]
        for cursor, limit in pages:
            jobs = connection.job_page(application, cursor=cursor, limit=limit).jobs
            yield from ((job.id, f"{job.name}, {job.state}") for job in jobs)
    else:
        yield from applications(question)


def steps(question: Question) -> Names:
    return _steps(question.grid, question.arguments[0])


def _steps(grid: "Grid", application: str) -> Names:
    from idlegrid._watching.counts import describe_counts

    return ((step.name, describe_counts(step.counts)) for step in grid.application(application).steps())


def workers(question: Question) -> Names:
    return ((each.name, each.state) for each in question.grid.workers())


def modules(question: Question) -> Names:
    return _references(question, question.grid.modules())


def hosted(question: Question) -> Names:
    return _references(question, question.grid.hosted_applications())


def _references(question: Question, things: "Iterable[Module | Hosted]") -> Names:
    """Versions only after an `@`, and others' things with their owner."""
    user = question.grid.info().user
    for each in things:
        reference = each.reference if each.owner == user else each.full_reference
        yield reference if "@" in question.typed else reference.rpartition("@")[0], ""


def users(question: Question) -> Names:
    yield from ((each.name, "") for each in question.grid.admin.users())
    yield from ((each.user, "") for each in question.grid.tokens())


def user_groups(question: Question) -> Names:
    return ((name, "") for each in question.grid.admin.users() for name in each.groups)


def worker_groups(question: Question) -> Names:
    return ((each.name, "") for each in question.grid.admin.groups())


def tokens(question: Question) -> Names:
    return ((each.id, f"{each.user}, {each.role}") for each in question.grid.tokens())


def reservations(question: Question) -> Names:
    current = question.grid.reservations.list(current=True)
    return ((each.id, f"{each.state}, {each.cpus} CPUs at {each.start.astimezone():%a %H:%M}") for each in current)


def machines(question: Question) -> Names:
    if _is_administrator(question.grid):
        yield from ((each.name, "") for each in question.grid.admin.machines() if not each.revoked)


def warehouses(question: Question) -> Names:
    if _is_administrator(question.grid):
        yield from ((each.name, "") for each in question.grid.admin.warehouses())


def parked_queues(question: Question) -> Names:
    from idlegrid_model.operations import QueueKind
    from idlegrid_model.words import count

    yield "parked", ""
    if question.typed and _is_administrator(question.grid):
        parked = (each for each in question.grid.admin.queues() if each.kind is QueueKind.PARKED)
        yield from ((each.name, count(each.messages, "message")) for each in parked)


def _is_administrator(grid: "Grid") -> bool:
    """Asked first, since a refusal at each Tab would go into the audit log."""
    return grid.info().role == "admin"
