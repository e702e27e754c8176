"""One frame of `top`, as lines that fit."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from idlegrid._display.text import printable, width_of
from idlegrid.cli._colours import painted
from idlegrid.cli._output import Styled, table_lines
from idlegrid.cli._using.activity import SILENT_PARTITIONS, cpu_hours, jobs_ended
from idlegrid.cli._using.sparklines import bar, trends
from idlegrid.cli._using.top.snapshots import Snapshot
from idlegrid_model.figures import FleetSummary
from idlegrid_model.states import JobState, WorkerState
from idlegrid_model.terminals import can_colour
from idlegrid_model.units import format_duration, format_time_left
from idlegrid_model.views import ApplicationStatus

_LABEL = 12
_BESIDE_A_SPARKLINE = 40
_WIDEST_SPARKLINE = 90
_BAR = 10
_SHORTEST_NAME = 12
_ALWAYS_LISTED = (WorkerState.BUSY, WorkerState.IDLE, WorkerState.OWNER)
_ENDED = (JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED, JobState.SKIPPED)
_TREND_STATES = (JobState.QUEUED, JobState.RUNNING, JobState.SUCCEEDED)


@dataclass(frozen=True)
class _Table:
    """Its first column has names, which are cut to make room. After that, its last columns go."""

    noun: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    total: int


def frame(snapshot: Snapshot, width: int, height: int | None = None, trouble: str | None = None) -> list[str]:
    """With a height it is a screen, which leaves out the rows that have no room."""
    lines = [_title(snapshot, width, is_screen=height is not None), _warning(snapshot, trouble, width)]
    lines += _summary(snapshot, width)
    tables = [table for table in (_applications(snapshot), _users(snapshot), _workers(snapshot)) if table.rows]
    room = sys.maxsize if height is None else height - len(lines)
    for table, rows in zip(tables, shared_out(room, [len(table.rows) for table in tables]), strict=True):
        lines += ["", *_table_lines(table, rows, width)] if rows else []
    if not snapshot.fleet.online.workers:
        lines += ["", _cut("No worker is connected: see `idlegrid worker start --help`.", width)]
    elif not snapshot.active.total:
        lines += ["", _cut("No application is active that you may see.", width)]
    return lines[:height]


def shared_out(room: int, wanted: Sequence[int]) -> list[int]:
    """How many rows each table gets, in turns. Its first also costs a gap and its headings."""
    given = [0] * len(wanted)
    for turn in range(max(wanted, default=0)):
        for at, rows in enumerate(wanted):
            cost = 1 if turn else 3
            if given[at] == turn < rows and cost <= room:
                given[at], room = turn + 1, room - cost
    return given


def _title(snapshot: Snapshot, width: int, *, is_screen: bool) -> str:
    taken = snapshot.activity.end.astimezone()
    right = f"last {format_duration(snapshot.period)}  {taken:%H:%M:%S}{'  q quits' * is_screen}"
    left = _cut(f"idlegrid at {printable(snapshot.url)}", max(len("idlegrid"), width - len(right) - 2))
    return _bold(_cut(left + right.rjust(max(len(right) + 2, width - width_of(left))), width))


def _warning(snapshot: Snapshot, trouble: str | None, width: int) -> str:
    is_partial = snapshot.activity.silent_partitions or snapshot.active.silent_partitions
    text = trouble or (SILENT_PARTITIONS if is_partial else "")
    return text and painted(_cut(printable(text), width), JobState.FAILED)


def _summary(snapshot: Snapshot, width: int) -> Iterator[str]:
    def line(label: str, *parts: tuple[str, object]) -> str:
        shown, room = "", width
        for text, state in ((label.ljust(_LABEL), None), *parts):
            shown, room = shown + painted(text[:room], state), max(0, room - len(text))
        return shown

    fleet, activity = snapshot.fleet, snapshot.activity
    wide = max(_BAR, min(_WIDEST_SPARKLINE, width - _BESIDE_A_SPARKLINE))
    at_work = f"  {fleet.online.busy_cpus:,} of {fleet.online.cpus:,} at work"
    yield line("workers", (f"{fleet.online.workers:,} online:", None), *_worker_states(fleet))
    yield line("CPUs", (bar(fleet.online.busy_cpus, fleet.online.cpus, wide), WorkerState.BUSY), (at_work, None))
    for (label, spark, words), state in zip(trends(activity, wide), _TREND_STATES, strict=True):
        yield line(label, (spark.ljust(wide), state), (f"  {words}", None))
    yield line("jobs", (jobs_ended(activity), None))
    yield line("CPU hours", (cpu_hours(activity), None))


def _worker_states(fleet: FleetSummary) -> Iterator[tuple[str, WorkerState]]:
    for state in dict.fromkeys((*_ALWAYS_LISTED, *WorkerState)):
        if (workers := fleet.states[state].workers) or state in _ALWAYS_LISTED:
            yield f"  {workers:,} {'with owners' if state is WorkerState.OWNER else state}", state


def _applications(snapshot: Snapshot) -> _Table:
    running_first = sorted(snapshot.active.applications, key=lambda each: -each.counts.get(JobState.RUNNING, 0))
    headings = ("APPLICATION", "ID", "DONE", "RUNNING", "LEFT", "USER", "QUEUED", "FAILED")
    return _Table("APPLICATIONS", headings, list(map(_application_row, running_first)), snapshot.active.total)


def _application_row(status: ApplicationStatus) -> Sequence[object]:
    ended, jobs = sum(status.counts.get(state, 0) for state in _ENDED), sum(status.counts.values())
    done = Styled(f"{painted(bar(ended, jobs, _BAR), JobState.SUCCEEDED)} {100 * ended // (jobs or 1):2}%")
    running, queued, failed = (
        f"{status.counts.get(state, 0):,}" for state in (JobState.RUNNING, JobState.QUEUED, JobState.FAILED)
    )
    left = status.seconds_left and format_time_left(status.seconds_left).removeprefix("about ")
    user = _cut(status.owner, 2 * _SHORTEST_NAME)
    return (
        status.name,
        status.id,
        done,
        running,
        JobState.HELD if status.stalled else left or None,
        user,
        queued,
        failed,
    )


def _users(snapshot: Snapshot) -> _Table:
    now = {user.name: user for user in snapshot.users if user.running or user.queued}
    seconds = {user.name: user.cpu_seconds for user in snapshot.activity.users if user.name}
    rows = []
    for name in sorted({*now, *seconds}, key=lambda name: (name not in now, -seconds.get(name, 0), name)):
        figures = (user.cpus, user.running, user.queued) if (user := now.get(name)) else (0, 0, 0)
        used = seconds.get(name, 0)
        share = f"{used / (snapshot.activity.cpu_seconds or 1):.0%}"
        rows.append((name, *(f"{each:,}" for each in figures), format_duration(round(used)), share))
    return _Table("USERS", ("USER", "CPUS", "RUNNING", "QUEUED", "CPU TIME", "SHARE"), rows, len(rows))


def _workers(snapshot: Snapshot) -> _Table:
    rows = [
        (
            each.name,
            each.state,
            Styled(f"{painted(bar(each.busy_cpus, each.cpus, _BAR), each.state)} {each.busy_cpus}/{each.cpus}"),
            each.running,
            each.group,
            each.platform,
        )
        for each in snapshot.busiest_workers
    ]
    total = max(len(rows), snapshot.fleet.states[WorkerState.BUSY].workers)
    return _Table("WORKERS", ("WORKER", "STATE", "CPUS", "RUNNING", "GROUP", "PLATFORM"), rows, total)


def _table_lines(table: _Table, count: int, width: int) -> list[str]:
    title = table.headings[0] if count == table.total else f"{count} OF {table.total:,} {table.noun}"
    names = [title, *(printable(row[0]) for row in table.rows[:count])]
    longest = max(map(width_of, names))
    for kept in range(len(table.headings), 0, -1):
        rest = list(table_lines(table.headings[1:kept], (row[1:kept] for row in table.rows[:count])))
        room = width - 2 - max(width_of(click.unstyle(line)) for line in rest)
        if room >= min(longest, max(len(title), _SHORTEST_NAME)):
            break
    room = max(0, min(room, longest))
    cut = (_cut(name, room) for name in names)
    lines = [f"{name}{' ' * (room - width_of(name))}  {line}".rstrip() for name, line in zip(cut, rest, strict=True)]
    return [_bold(lines[0]), *lines[1:]]


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    kept = text[:width]
    while kept and width_of(kept) >= width:
        kept = kept[:-1]
    return f"{kept}~" if width > 0 else ""


def _bold(text: str) -> str:
    return click.style(text, bold=True) if can_colour(sys.stdout, os.environ) else text
