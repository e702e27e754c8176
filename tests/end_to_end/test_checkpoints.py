"""A program that counts to 100 moves between workers, on a real grid."""

import signal
import subprocess
import sys

import pytest

from idlegrid import Grid
from tests.support.grid import IDLEGRID, RunningGrid, new_name
from tests.support.waiting import wait_until

# Each number costs 5 ms of CPU. It counts no further than the file `limit` says, so that tests need not race it.
COUNTER = """
import os, pathlib, sys, time
state, limit = pathlib.Path("state"), pathlib.Path(sys.argv[1])
for number in range(len(state.read_text()) + 1 if state.exists() else 1, 101):
    while number > int(limit.read_text() or 0):
        time.sleep(0.02)
    began = time.process_time()
    while time.process_time() < began + 0.005:
        pass
    print(number, flush=True)
    pathlib.Path("draft").write_text("." * number)
    os.replace("draft", state)
"""
ALL = list(range(1, 101))


class Counting:
    """The job runs only on the workers that this starts."""

    def __init__(self, grid, folder, limit, **keys):
        self.grid, self._limit, self._team, self._workers = grid, folder / "limit", new_name("team"), 0
        self.allow(limit)
        self.application = Grid(grid.url, grid.token).submit(
            [sys.executable, "-c", COUNTER, self._limit],
            checkpoint="state",
            requirements=f'Team == "{self._team}"',
            **keys,
        )
        self.job = next(self.application.jobs())

    def allow(self, limit):
        self._limit.write_text(str(limit))

    def add_worker(self):
        self._workers += 1
        return self.grid.start_worker(f"{self._team}-{self._workers}", "--attr", f'Team="{self._team}"')

    def numbers(self, attempt=None):
        return list(map(int, self.job.stdout(attempt).split()))

    def await_number(self, number):
        wait_until(lambda: number in self.numbers(), what=f"the number {number}")

    def await_save(self, number):
        """The state is as long as its number is high."""
        wait_until(lambda: (saved := self.job.refresh().checkpoint) and saved.size == number, what="the checkpoint")

    def finish(self):
        self.allow(100)
        assert self.application.wait(60).state == "succeeded"
        return [attempt.outcome for attempt in self.job.refresh().attempts]


@pytest.fixture
def own_grid(make_grid):
    return make_grid(workers=0, env={"IDLEGRID_COLLECT_AFTER": "2s"})


def evict(worker):
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0


def test_evicted_at_50_it_finishes_elsewhere_and_its_log_and_cpu_time_cover_both(own_grid, tmp_path):
    counting = Counting(own_grid, tmp_path, 50)
    first = counting.add_worker()
    counting.await_number(50)
    id = counting.application.id
    followers = [
        subprocess.Popen([IDLEGRID, *command], env=own_grid.env, cwd=tmp_path, stdout=subprocess.PIPE)
        for command in (["logs", "-f", id], ["attach", id])
    ]
    evict(first)
    counting.await_save(50)
    assert "checkpoint of 50 B saved at" in own_grid.cli("jobs", id).stdout
    counting.add_worker()
    assert counting.finish() == ["evicted", "succeeded"]

    assert (counting.numbers(), counting.numbers(attempt=2)) == (ALL, ALL[50:])
    printed = [own_grid.cli("logs", id, text=False).stdout, *(each.communicate(timeout=60)[0] for each in followers)]
    assert printed == [counting.job.stdout()] * 3
    before, after = counting.job.attempts
    assert (before.worker != after.worker, after.resumed_from, counting.job.checkpoint) == (True, 1, None)
    assert min(before.cpu_seconds, after.cpu_seconds) >= 0.24
    assert counting.job.cpu_seconds == pytest.approx(before.cpu_seconds + after.cpu_seconds)


@pytest.mark.slow
def test_its_worker_killed_after_a_periodic_save_it_finishes_elsewhere_and_no_save_is_left(own_grid, tmp_path):
    def stored_sizes():
        files = own_grid.local.folder.glob("warehouse*/**/files/*/*")
        return sorted(file.stat().st_size for file in files)

    counting = Counting(own_grid, tmp_path, 20, checkpoint_every="0.5s")
    first = counting.add_worker()
    counting.await_save(20)
    counting.allow(50)
    counting.await_save(50)
    counting.await_number(50)
    wait_until(lambda: stored_sizes() == [50], what="the superseded checkpoints to go")
    own_grid.cli("restart", "coordinator")
    first.kill()
    counting.add_worker()
    wait_until(lambda: len(counting.job.refresh().attempts) == 2, timeout=90)
    assert counting.finish() == ["lost", "succeeded"]
    assert counting.numbers() == ALL
    before, after = counting.job.attempts
    assert min(before.cpu_seconds, after.cpu_seconds) >= 0.2
    assert counting.job.cpu_seconds == pytest.approx(before.cpu_seconds + after.cpu_seconds)
    wait_until(lambda: stored_sizes() == [], what="the last checkpoint to go")


@pytest.mark.slow
def test_with_no_retries_and_evicted_five_times_it_succeeds(own_grid, tmp_path):
    counting = Counting(own_grid, tmp_path, 0, retries=0)
    for reached in (15, 30, 45, 60, 75):
        counting.allow(reached)
        worker = counting.add_worker()
        counting.await_number(reached)
        evict(worker)
    counting.add_worker()
    assert counting.finish() == ["evicted"] * 5 + ["succeeded"]
    assert counting.numbers() == ALL


@pytest.mark.slow
def test_a_grid_restored_from_a_backup_goes_on_from_the_checkpoint(own_grid, servers, tmp_path):
    counting = Counting(own_grid, tmp_path, 50)
    worker = counting.add_worker()
    counting.await_number(50)
    evict(worker)
    counting.await_save(50)
    own_grid.cli("backup", tmp_path / "backup")
    own_grid.cli("down")
    with servers.backends() as backends, RunningGrid(tmp_path / "new") as counting.grid:
        counting.grid.home.mkdir()
        counting.grid.cli("restore", tmp_path / "backup")
        counting.grid.cli("up", "--amqp-url", backends.amqp_url)
        counting.application = Grid(counting.grid.url, counting.grid.token).application(counting.application.id)
        counting.job = next(counting.application.jobs())
        counting.add_worker()
        assert (counting.finish(), counting.numbers()) == (["evicted", "succeeded"], ALL)


def test_what_a_worker_notes_of_an_attempt_reaches_the_user_wherever_they_look(grid):
    script = "ln -s /etc/hostname state; sleep 0.6; printf done"
    done = grid.cli("run", "--checkpoint", "state", "--checkpoint-every", "0.1s", "--shell", script)
    job = f"{done.stderr.split()[2]}_0"
    note = "its checkpoint could not be saved"
    assert (done.stdout, done.stderr.count(f"job {job}, attempt 1: {note}")) == ("done", 1)
    assert note in grid.cli("jobs", job).stdout
    assert [each["event"] for each in grid.json("events", job) if note in (each["message"] or "")] == ["noted"]
