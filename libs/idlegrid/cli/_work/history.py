"""events and delete."""

import click

from idlegrid._actions import delete as delete_target
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option, yes_option
from idlegrid.cli._output import confirm, count, print_json_list, print_table
from idlegrid.cli._work.targets import look_up
from idlegrid_model.ids import Target, parse_target
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.units import format_time_left
from idlegrid_model.views import JobEvent, where_run


@click.command(epilog=examples("idlegrid events 17", "idlegrid events 17_3"))
@click.argument("id", metavar="APP|JOB")
@json_option
@local_option
def events(id: str, as_json: bool, local: bool) -> None:
    """Show what has happened to an application, 17, or a job, 17_3 or 17:search[3], oldest first."""
    is_application, grid = parse_target(id).is_application, connect(local)
    if as_json:
        print_json_list(grid.application(id).events() if is_application else grid.job(id).events())
    elif is_application:
        own = ((each.time, each.event, each.user, _in_words(each)) for each in grid.application(id).events())
        print_table(("TIME", "EVENT", "USER", "MESSAGE"), own)
    else:
        found = grid.job(id).events()
        rows = ((each.time, each.event, each.attempt, _where(each), each.user, each.message) for each in found)
        print_table(("TIME", "EVENT", "ATTEMPT", "WORKER", "USER", "MESSAGE"), rows)


def _where(event: JobEvent) -> str | None:
    return ", ".join(map(str, event.hosts)) or where_run(event)


def _in_words(event: ApplicationEvent) -> str | None:
    left = None if event.seconds_left is None else f"{format_time_left(event.seconds_left)} left"
    assuming = f"assuming that {'; '.join(event.assumptions)}" if event.assumptions else None
    return "; ".join(filter(None, (event.message, ", ".join(filter(None, (left, assuming)))))) or None


@click.command(epilog=examples("idlegrid delete 17", "idlegrid delete 33 49 17_3 --yes"))
@click.argument("ids", metavar="APP|JOB...", nargs=-1, required=True)
@yes_option
@json_option
@local_option
def delete(ids: tuple[str, ...], yes: bool, as_json: bool, local: bool) -> None:
    """Delete applications, 17, or jobs, 17_3, with their logs and outputs. What has not ended is cancelled first."""
    named = [parse_target(id) for id in ids]
    grid = connect(local)
    # All are looked up first, so that a mistyped id deletes nothing.
    found = dict(look_up(grid, target) for target in named)
    targets = [target for target in found if not _lies_within(target, found)]
    confirm(f"Delete {'; '.join(found[target] for target in targets)}?", yes=yes)
    deletions = (delete_target(grid._connection, target) for target in targets)
    if as_json:
        print_json_list(list(deletions))
    else:
        for deletion in deletions:
            print(f"deleted {deletion.id}: {count(deletion.jobs, 'job')}", flush=True)


def _lies_within(target: Target, others: dict[Target, str]) -> bool:
    wholes = {Target(target.application), Target(target.application, step=target.step)} - {target}
    return not wholes.isdisjoint(others)
