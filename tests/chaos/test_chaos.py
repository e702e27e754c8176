import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.files import File, Stream
from idlegrid_model.states import JobState, Outcome
from idlegrid_model.views import Attempt, JobStatus
from tests.chaos import accounts
from tests.chaos.schedule import FREEZE, KILL, LONG_FREEZE, WEIGHTS, draw_faults
from tests.chaos.verdict import check_application
from tests.chaos.workload import SMALLEST, Logbook, draw_applications


def run_a_seed(*options):
    command = [sys.executable, "-m", "tests.chaos", "--seeds", "1", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_short_seed():
    assert "the last of 12 faults" in run_a_seed("--jobs", "400", "--faults", "12", "--no-scenarios")


@pytest.mark.parametrize(("seed", "count"), [(1, 1), (2, 12), (3, 30), (4, 50), (5, 50)])
def test_further_victims_are_killed_and_frozen_besides_the_grids_own(seed, count):
    faults = draw_faults(seed, count, ["bridge", "host"])
    assert [fault for fault in faults if fault.service in WEIGHTS] == draw_faults(seed, count)
    further = {(fault.service, fault.action) for fault in faults if fault.service not in WEIGHTS}
    assert {kind for kind, _ in further} == {"bridge", "host"}
    assert count < 30 or further >= {(kind, action) for kind in ("bridge", "host") for action in (KILL, FREEZE)}


def test_the_logbook_takes_a_line_only_once_it_is_whole(tmp_path):
    logbook = Logbook(tmp_path)
    logbook.path.write_text("7_0 1 a\n7_0 2 b\n8_")
    assert logbook.started() == {"7": 1}
    logbook.path.write_text("7_0 1 a\n7_0 2 b\n8_0 1 c\n")
    assert (logbook.started(), logbook.stamps()) == ({"7": 1, "8": 1}, ["7_0 1 a", "7_0 2 b", "8_0 1 c"])


@given(st.integers(), st.integers(2 * len(WEIGHTS) + 1, 80))
def test_a_seed_fixes_its_faults_which_kill_and_freeze_every_kind_of_victim(seed, count):
    faults = draw_faults(seed, count)
    drawn = Counter((fault.service, fault.action) for fault in faults)
    assert (faults, len(faults)) == (draw_faults(seed, count), count)
    assert all(drawn[kind, KILL] and drawn[kind, FREEZE] for kind in WEIGHTS)
    assert any(drawn[kind, LONG_FREEZE] for kind in WEIGHTS)


@given(st.integers(SMALLEST, 20_000))
def test_the_applications_have_as_many_jobs_as_were_asked_for(jobs):
    applications = draw_applications(1, jobs)
    assert sum(len(each.expected_paths()) for each in applications) == jobs + jobs % 2
    assert min(each.width for each in applications) >= 1


class Finished:
    """The smallest application, as a sound grid would leave it."""

    def __init__(self):
        [self.application] = draw_applications(1, SMALLEST)
        self.jobs, self.outputs, self.stamps = [], {}, set()
        content = self.application.secret
        for number, path in enumerate(["begun", "1.part", "1.checked", "total"]):
            self.stamps.add(stamp := f"7_{number} 1 99.5")
            content = self.outputs[path] = content + f"{stamp}\n".encode()
            left = {"stdout": Stream(data=f"{stamp}\n".encode()), "outputs": [File(path, "0" * 64, len(content))]}
            attempt = Attempt(number=1, worker="w", started=None, ended=None, outcome=Outcome.SUCCEEDED, **left)
            what = {"id": f"7_{number}", "name": path, "step": path, "index": 0, "params": {}, "command": []}
            self.jobs.append(JobStatus(**what, state=JobState.SUCCEEDED, accepted=1, attempts=[attempt]))

    def problems(self):
        return list(check_application(self.application, self.jobs, self.outputs, self.stamps))


HARMS = {
    "a job is gone": lambda run: run.jobs.pop(),
    "a job failed": lambda run: setattr(run.jobs[1], "state", JobState.FAILED),
    "no attempt is accepted": lambda run: setattr(run.jobs[1], "accepted", None),
    "an attempt is there twice": lambda run: run.jobs[1].attempts.append(run.jobs[1].attempts[0]),
    "an output is gone": lambda run: run.outputs.pop("1.part"),
    "an output is short": lambda run: run.outputs.update(total=run.outputs["total"][:-1]),
    "a result is of no run": lambda run: run.stamps.pop(),
    "a dependant saw another run": lambda run: run.outputs.update(
        {path: run.outputs[path].replace(b"7_1 1 99", b"7_1 2 99") for path in ("1.checked", "total")}
    ),
}


@pytest.mark.parametrize("harm", HARMS)
def test_the_verdict_notices_that(harm):
    run = Finished()
    assert run.problems() == []
    HARMS[harm](run)
    assert run.problems()


class Charged:
    """A job that was lost on a dear worker and then ran on a cheap one, with the ledger's rows for it."""

    def __init__(self):
        [self.application] = draw_applications(1, SMALLEST)
        self.application.id, times = "7", dict.fromkeys(("started", "ended"), datetime(2030, 1, 1, tzinfo=UTC))
        self.lost = Attempt(number=1, worker="worker-1", group="dear", seconds=36, cost=5.225, **times)
        again = Attempt(number=2, worker="worker-0", group="cheap", seconds=72, cpu_seconds=70, cost=0.22, **times)
        what = {"id": "7_2", "name": "check", "step": "check", "index": 0, "params": {}, "command": []}
        self.jobs = [JobStatus(**what, state=JobState.SUCCEEDED, attempts=[self.lost, again])]
        names, self.status = ("application", "group", *accounts.FIGURES), {"cost": 5.445}
        rows = [("7", "dear", 1, 36, 0, 36 * 2**28, 5.225), ("7", "cheap", 1, 72, 70, 72 * 2**28, 0.22)]
        self.rows = [dict(zip(names, row, strict=True)) for row in rows]

    def problems(self):
        return [
            *accounts.check_attempts(self.jobs),
            *accounts.check_cost(self.application, self.jobs, self.status),
            *accounts.check_report(self.rows, ["application", "group"], [(self.application, self.jobs)]),
        ]


ERRORS = {
    "a lost attempt is not in the ledger": lambda run: run.rows.pop(0),
    "an attempt is there twice": lambda run: run.rows.append(run.rows[1]),
    "a row is of no attempt": lambda run: run.rows.append(run.rows[1] | {"application": "8"}),
    "a charge is on another group": lambda run: run.rows[0].update(group=None),
    "a millisecond is missing": lambda run: run.rows[1].update(cpu_seconds=71.999),
    "an attempt shows another price": lambda run: setattr(run.lost, "cost", 0.11),
    "an application shows another cost": lambda run: run.status.update(cost=0.22),
}


@pytest.mark.parametrize("error", ERRORS)
def test_the_verdict_on_the_ledger_notices_that(error):
    run = Charged()
    assert run.problems() == []
    ERRORS[error](run)
    assert run.problems()
