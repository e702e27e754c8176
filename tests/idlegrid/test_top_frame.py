import io
import sys
from datetime import UTC, datetime, timedelta

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from idlegrid._display.text import width_of
from idlegrid.cli._using.activity import occupancy
from idlegrid.cli._using.sparklines import bar, sparkline, trends
from idlegrid.cli._using.top.frame import frame, shared_out
from idlegrid.cli._using.top.snapshots import Snapshot
from idlegrid_model.figures import ActiveApplications, Activity, ActivityPoint, FleetSummary, UserActivity, WorkerCount
from idlegrid_model.policies import UserStatus
from idlegrid_model.states import ApplicationState, JobState, WorkerState
from idlegrid_model.views import ApplicationStatus, WorkerStatus

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def activity_of(*ends, last_seconds=10):
    points = [
        ActivityPoint(time=NOW, seconds=10, queued=at, running=2, cpus=2, succeeded=jobs, failed=0)
        for at, jobs in enumerate(ends)
    ]
    points[-1].seconds = last_seconds
    totals = {"cpu_seconds": 7200, "succeeded": sum(ends), "failed": 0}
    users = [UserActivity(name="ada", **totals | {"cpu_seconds": 1800}), UserActivity(name=None, **totals)]
    now = {"queued": 1234, "running": 2, "cpus": 2, "total_cpu_seconds": 9000}
    return Activity(start=NOW - timedelta(minutes=15), end=NOW, interval=10, points=points, users=users, **totals | now)


def snapshot_of(name="sweep", applications=1, workers=1):
    counts = {JobState.SUCCEEDED: 30, JobState.RUNNING: 2, JobState.QUEUED: 68}
    times = {"submitted": NOW, "ended": None, "seconds_left": 120}
    application = ApplicationStatus(
        id="17",
        name=name,
        owner="ada",
        state=ApplicationState.ACTIVE,
        counts=counts,
        stalled=False,
        revision=1,
        **times,
    )
    machine = {"platform": "linux-x86_64", "version": "1", "last_seen": NOW, "memory": 1, "attributes": {}}
    worker = WorkerStatus(name=name, state=WorkerState.BUSY, cpus=4, busy_cpus=2, running=2, **machine)
    online = WorkerCount(workers=workers, cpus=4 * workers, busy_cpus=2 * workers, running=2 * workers)
    states = dict.fromkeys(WorkerState, WorkerCount()) | {WorkerState.BUSY: online}
    return Snapshot(
        url="https://grid.example.org",
        period=900,
        fleet=FleetSummary(states=states, online=online, free_cpus=2, platforms={}),
        activity=activity_of(0, 10, 20),
        users=[UserStatus(name="ada", usage=1, cpus=2, running=2, queued=68)],
        active=ActiveApplications(applications=[application] * min(50, applications), total=applications),
        busiest_workers=[worker] * min(50, workers),
    )


def words(lines):
    return [" ".join(line.split()) for line in lines]


def test_a_frame_has_the_workers_the_trends_and_three_tables():
    lines = words(frame(snapshot_of(), 100))
    assert "workers 1 online: 1 busy 0 idle 0 with owners" in lines
    assert "CPU hours 2, of 2.5 since the grid began" in lines
    assert "sweep 17 ███░░░░░░░ 30% 2 2m ada 68 0" in lines
    assert "ada 2 2 68 30m 25%" in lines
    assert "sweep busy █████░░░░░ 2/4 2 - linux-x86_64" in lines


@settings(max_examples=60)
@given(st.text(max_size=200), st.integers(1, 200), st.integers(1, 60), st.integers(0, 60), st.none() | st.text())
def test_whatever_the_names_a_frame_fits_and_is_printable(name, width, height, rows, trouble):
    lines = frame(snapshot_of(name, rows, rows), width, height, trouble)
    assert len(lines) <= height
    assert all(line.isprintable() and width_of(line) <= width for line in lines)


def test_a_small_screen_has_some_of_each_table_and_says_how_many_there_are():
    lines = frame(snapshot_of("a name that goes on " * 9, applications=70, workers=5000), 80, 24)
    headings = [line.split("  ")[0] for line in lines if line.isupper()]
    assert headings == ["4 OF 70 APPLICATIONS", "USER", "4 OF 5,000 WORKERS"]
    assert len(lines) == 24


def test_an_empty_grid_and_a_partial_answer_are_explained():
    empty = snapshot_of(applications=0, workers=0)
    assert "No worker is connected" in frame(empty, 80)[-1]
    partial = replace(empty, activity=replace(empty.activity, silent_partitions=1))
    assert "did not answer" in frame(partial, 80)[1]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colours_change_no_text_and_heed_no_color(monkeypatch, no_color):
    plain = frame(snapshot_of(), 80, 24)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    drawn = frame(snapshot_of(), 80, 24)
    assert list(map(click.unstyle, drawn)) == plain
    assert (drawn == plain) == bool(no_color)


def test_an_output_that_has_no_blocks_gets_ascii(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert "".join(frame(snapshot_of(), 100)).isascii()


def test_rows_that_one_table_does_not_need_go_to_the_others():
    assert shared_out(16, [1, 50, 50]) == [1, 5, 4]
    assert shared_out(4, [9, 9]) == [2, 0]


def test_a_sparkline_starts_at_zero_and_hides_nothing_small():
    assert sparkline([0, 1, 500, 1000], 4) == " ▁▄█"
    assert sparkline([0, 0, 4, 4], 2) == " █"
    assert sparkline([0, 4], 4) == "  ██"
    assert sparkline([0, 0], 2) == "  "


def test_a_bar_is_full_or_empty_only_when_that_is_so():
    assert [bar(part, 1000, 4) for part in (0, 1, 999, 1000)] == ["░░░░", "█░░░", "███░", "████"]


def test_a_job_in_the_first_moment_of_an_interval_is_no_burst():
    assert trends(activity_of(10, 5, 1, last_seconds=0.01), 2)[2][2] == "30/min lately, peak 60"


def test_occupancy_counts_the_jobs_at_once():
    assert occupancy([(0, 8), (1, 4), (8, 8)], 8, 4) == [1.5, 2, 1, 1]
