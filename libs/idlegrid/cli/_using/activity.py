"""activity, failures and timeline."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import count, print_fields, print_json, print_table, say
from idlegrid.cli._using.sparklines import figure, sparkline, trends
from idlegrid_model.figures import Activity, Failure, Timeline, TimelineAttempt
from idlegrid_model.ids import parse_application_id
from idlegrid_model.states import Outcome
from idlegrid_model.units import format_duration
from idlegrid_model.words import listing

SILENT_PARTITIONS = "part of the grid did not answer, so some users' jobs are missing"

_BESIDE_A_SPARKLINE = 48
_WIDEST_SPARKLINE = 90


@click.command(epilog=examples("idlegrid activity", "idlegrid activity --period 30d --json"))
@click.option("--period", default="1h", metavar="DURATION", show_default=True, help="How far back, from 1m to 366d.")
@json_option
@local_option
def activity(period: str, as_json: bool, local: bool) -> None:
    """Show what the grid has done of late: its queue, its throughput and each user's CPU hours.

    Only an administrator sees the other users one by one.
    """
    found = connect(local).activity(period)
    if found.silent_partitions:
        say(f"warning: {SILENT_PARTITIONS}")
    if as_json:
        print_json(found)
        return
    print_fields({"since": found.start, "jobs": jobs_ended(found), "CPU hours": cpu_hours(found)})
    print()
    print_table(("JOBS", "OVER TIME", "FIGURES"), trends(found, _sparkline_width()))
    if found.users:
        print()
        print_table(("USER", "CPU HOURS", "SHARE", "SUCCEEDED", "FAILED"), _user_rows(found))


@click.command(epilog=examples("idlegrid failures 17", "idlegrid failures 17 --json"))
@click.argument("app")
@json_option
@local_option
def failures(app: str, as_json: bool, local: bool) -> None:
    """Group an application's failed and held jobs by their cause, the commonest first."""
    number = parse_application_id(app)
    found = connect(local).application(number).failures()
    if as_json:
        print_json(found)
        return
    print(f"{count(found.failed, 'job')} failed, {found.held:,} held")
    for cause in found.causes:
        print()
        print_fields(_cause_fields(cause, is_estimate=found.sampled))
    if found.sampled:
        say(f"the counts are estimates, from {count(found.examined, 'job')}")


@click.command(epilog=examples("idlegrid timeline 17", "idlegrid timeline 17 --attempts --limit 20"))
@click.argument("app")
@click.option("--attempts", "lists_attempts", is_flag=True, help="List each attempt, not each worker.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10_000),
    default=2000,
    show_default=True,
    metavar="N",
    help="Only so many attempts: those that run, then the last to end.",
)
@json_option
@local_option
def timeline(app: str, lists_attempts: bool, limit: int, as_json: bool, local: bool) -> None:
    """Show when each worker ran an application's jobs."""
    number = parse_application_id(app)
    found = connect(local).application(number).timeline(limit=limit)
    if as_json:
        print_json(found)
        return
    if not found.attempts:
        say("none of its jobs has started")
    elif lists_attempts:
        print_table(("JOB", "NAME", "ATTEMPT", "WORKER", "STARTED", "TIME", "OUTCOME"), _attempt_rows(found))
    else:
        _print_workers(found)
    if found.truncated:
        say("there may be earlier attempts; --limit shows more")


def jobs_ended(found: Activity) -> str:
    return f"{found.succeeded:,} succeeded, {found.failed:,} failed"


def cpu_hours(found: Activity) -> str:
    return f"{figure(found.cpu_seconds / 3600)}, of {figure(found.total_cpu_seconds / 3600)} since the grid began"


def occupancy(spans: Sequence[tuple[float, float]], length: float, width: int) -> list[float]:
    """How many of the spans, on average, cover each of `width` equal parts of the time from 0 to `length`."""
    columns = [0.0] * width
    for span in spans:
        start, end = (edge * width / length for edge in span)
        for column in range(min(int(start), width - 1), min(int(end) + 1, width)):
            columns[column] += max(0.0, min(end, column + 1) - max(start, column))
    return columns


def _sparkline_width() -> int:
    return max(10, min(_WIDEST_SPARKLINE, shutil.get_terminal_size().columns - _BESIDE_A_SPARKLINE))


def _user_rows(found: Activity) -> Iterator[Sequence[object]]:
    for user in found.users:
        hours, share = figure(user.cpu_seconds / 3600), user.cpu_seconds / (found.cpu_seconds or 1)
        yield user.name or "(everyone else)", hours, f"{share:.0%}", f"{user.succeeded:,}", f"{user.failed:,}"


def _cause_fields(cause: Failure, *, is_estimate: bool) -> dict[str, object]:
    workers = (f"{name} ({jobs:,})" for name, jobs in cause.workers.items())
    return {
        cause.state.value: f"{'about ' * is_estimate}{count(cause.count, 'job')} of {listing(cause.steps)}",
        "reason": cause.reason,
        "message": cause.message,
        "stderr": cause.stderr,
        "workers": listing(workers, of=cause.worker_count),
        "such as": ", ".join(cause.examples),
    }


def _end_of(attempt: TimelineAttempt, found: Timeline) -> datetime:
    return max(attempt.started, attempt.ended or found.now)


def _attempt_rows(found: Timeline) -> Iterator[Sequence[object]]:
    for each in found.attempts:
        time = format_duration((_end_of(each, found) - each.started).total_seconds())
        yield each.job, each.name, each.attempt, each.worker, each.started, time, each.outcome or "running"


def _print_workers(found: Timeline) -> None:
    start, end = min(each.started for each in found.attempts), max(_end_of(each, found) for each in found.attempts)
    length, width = (end - start).total_seconds(), _sparkline_width()
    by_worker: defaultdict[str, list[TimelineAttempt]] = defaultdict(list)
    for each in found.attempts:
        by_worker[each.worker].append(each)

    def span(attempt: TimelineAttempt) -> tuple[float, float]:
        return (attempt.started - start).total_seconds(), (_end_of(attempt, found) - start).total_seconds()

    columns = {name: occupancy(list(map(span, own)), length or 1, width) for name, own in by_worker.items()}
    most = max(map(max, columns.values()))
    rows = (
        (
            name,
            f"{len(own):,}",
            f"{sum(each.outcome is Outcome.FAILED for each in own):,}",
            format_duration(sum(until - since for since, until in map(span, own))),
            sparkline(columns[name], width, most),
        )
        for name, own in sorted(by_worker.items())
    )
    print_fields({"from": start, "to": end})
    print()
    print_table(("WORKER", "ATTEMPTS", "FAILED", "TIME", f"JOBS AT ONCE, OVER {format_duration(length)}"), rows)
