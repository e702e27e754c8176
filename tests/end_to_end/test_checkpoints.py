"""A program that counts to 100 moves between workers, on a real grid."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from idlegrid import Grid
from tests.support.grid import IDLEGRID, RunningGrid, new_name, running_grid
from tests.support.waiting import wait_until

# It saves at every fifth number and on SIGTERM, in a file as long as the number is high. Each number costs 5 ms of CPU.
# It counts no further than its file of orders says, so that tests need not race it.
COUNTER = """
import os, pathlib, signal, sys, time
state, orders = pathlib.Path("state"), pathlib.Path(sys.argv[1])

def save(number):
    pathlib.Path("draft").write_text("." * number)
    os.replace("draft", state)

def hang_halfway_through_a_save():
    with state.open("wb", buffering=0) as file:
        file.write(b"...")
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        print("halfway", file=sys.stderr, flush=True)
        time.sleep(600)

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for number in range(len(state.read_text()) + 1 if state.exists() else 1, 101):
    while (order := orders.read_text() or "0") == "hang" or number > int(order):
        if order == "hang":
            hang_halfway_through_a_save()
        if signal.SIGTERM in signal.sigpending():
            save(number - 1)
            sys.exit(1)
        time.sleep(0.02)
    began = time.process_time()
    while time.process_time() < began + 0.005:
        pass
    print(number, flush=True)
    if number % 5 == 0:
        save(number)
"""
ALL = list(range(1, 101))


class Counting:
    """The job has no retries, and runs only on the workers that this starts."""

    def __init__(self, grid, folder, limit, **keys):
        self.grid, self._orders, self._team, self.workers = grid, folder / "orders", new_name("team"), []
        self.order(limit)
        self.application = Grid(grid.url, grid.token).submit(
            [sys.executable, "-c", COUNTER, self._orders],
            checkpoint="state",
            requirements=f'Team == "{self._team}"',
            retries=0,
            **keys,
        )
        self.job = next(self.application.jobs())

    def order(self, order):
        self._orders.write_text(str(order))

    def add_worker(self):
        self.workers.append(self.grid.start_worker(new_name(self._team), "--attr", f'Team="{self._team}"'))

    def evict(self):
        self.workers[-1].send_signal(signal.SIGTERM)
        assert self.workers[-1].wait(60) == 0

    def numbers(self, attempt=None):
        return list(map(int, self.job.stdout(attempt).split()))

    def await_number(self, number):
        wait_until(lambda: number in self.numbers(), timeout=60, what=f"the number {number}")

    def await_save(self, number):
        wait_until(lambda: (saved := self.job.refresh().checkpoint) and saved.size == number, what="the checkpoint")

    def evict_at(self, number):
        self.order(number)
        self.add_worker()
        self.await_number(number)
        self.evict()
        self.await_save(number)

    def finish_elsewhere(self):
        self.order(100)
        self.add_worker()
        assert self.application.wait(80).state == "succeeded"
        self.evict()
        return [attempt.outcome for attempt in self.job.refresh().attempts]

    def check_that_cpu_time_covers_both_halves(self):
        before, after = self.job.attempts
        assert (before.worker != after.worker, after.resumed_from) == (True, 1)
        assert min(before.cpu_seconds, after.cpu_seconds) >= 0.2
        assert self.job.cpu_seconds == pytest.approx(before.cpu_seconds + after.cpu_seconds)


@pytest.fixture(scope="module")
def own_grid(servers, tmp_path_factory):
    """Its one worker stands by, or the loss of a few others would be the loss of all, and get the long grace."""
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=1) as grid:
        yield grid


@contextmanager
def following(grid, *command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([IDLEGRID, *command], env=grid.env, cwd=grid.home, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_evicted_at_52_it_finishes_elsewhere_and_its_log_and_cpu_time_cover_both(own_grid, tmp_path):
    counting = Counting(own_grid, tmp_path, 0)
    id = counting.application.id
    with following(own_grid, "logs", "-f", id) as logs, following(own_grid, "attach", id) as attach:
        counting.evict_at(52)
        assert "checkpoint of 52 B saved at" in own_grid.cli("jobs", id).stdout
        assert counting.finish_elsewhere() == ["evicted", "succeeded"]
        printed, said = zip(*(each.communicate(timeout=60) for each in (logs, attach)), strict=True)

    assert (counting.numbers(), counting.numbers(attempt=2), counting.job.checkpoint) == (ALL, ALL[52:], None)
    assert [*printed, own_grid.cli("logs", id, text=False).stdout] == [counting.job.stdout()] * 3
    [move] = [line for line in said[1].decode().splitlines() if "attempt 1: it was evicted from" in line]
    assert move.endswith("; it resumes from its checkpoint")
    counting.check_that_cpu_time_covers_both_halves()


def test_killed_at_52_after_a_periodic_save_it_repeats_two_numbers_elsewhere(own_grid, tmp_path):
    counting = Counting(own_grid, tmp_path, 52, checkpoint_every="0.2s")
    counting.add_worker()
    counting.await_number(52)
    counting.await_save(50)
    counting.workers[-1].kill()
    assert counting.finish_elsewhere() == ["lost", "succeeded"]
    assert counting.numbers() == ALL[:52] + ALL[50:]
    counting.check_that_cpu_time_covers_both_halves()


def test_a_half_written_checkpoint_does_not_replace_the_good_one(own_grid, tmp_path):
    counting = Counting(own_grid, tmp_path, 50, checkpoint_every="0.1s")
    counting.add_worker()
    counting.await_number(50)
    counting.await_save(50)
    counting.order("hang")
    wait_until(lambda: b"halfway" in counting.job.stderr())
    counting.evict()
    assert (counting.finish_elsewhere(), counting.numbers()) == (["evicted", "succeeded"], ALL)


def test_what_a_worker_notes_of_an_attempt_reaches_the_user_wherever_they_look(grid):
    script = "ln -s .. state; sleep 0.6; printf done"
    done = grid.cli("run", "--checkpoint", "state", "--checkpoint-every", "0.1s", "--shell", script)
    job = f"{done.stderr.split()[2]}_0"
    note = "its checkpoint could not be saved"
    assert (done.stdout, done.stderr.count(f"job {job}, attempt 1: {note}")) == ("done", 1)
    assert note in grid.cli("jobs", job).stdout
    assert [each["event"] for each in grid.json("events", job) if note in (each["message"] or "")] == ["noted"]


def test_a_job_that_ran_out_of_disk_is_retried_with_more(grid):
    application = Grid(grid.url, grid.token).submit(["sh", "-c", "head -c 3000000 /dev/zero > f"], disk="1M")
    assert (application.wait(60).state, next(application.jobs()).reason) == ("failed", "out-of-disk")
    assert (application.retry(disk="2M"), application.wait(60).state) == (1, "failed")
    assert "2 MiB" in next(application.jobs()).message
    grid.cli("retry", application.id, "--disk", "20M")
    grid.cli("wait", application.id)


@pytest.mark.slow
def test_evicted_five_times_it_succeeds(own_grid, tmp_path):
    counting = Counting(own_grid, tmp_path, 0)
    for reached in (14, 28, 42, 56, 71):
        counting.evict_at(reached)
    assert (counting.finish_elsewhere(), counting.numbers()) == (["evicted"] * 5 + ["succeeded"], ALL)


@pytest.mark.slow
def test_only_the_latest_stays_through_a_coordinators_restart_and_none_after_success_or_deletion(make_grid, tmp_path):
    def await_stored(*sizes):
        files = grid.local.folder / "warehouse" / "files"
        wait_until(lambda: len(list(files.glob("*/*"))) == len(sizes), what="checkpoints to be collected")
        assert [file.stat().st_size for file in files.glob("*/*")] == list(sizes)

    grid = make_grid(workers=0, env={"IDLEGRID_COLLECT_AFTER": "2s"})
    counting = Counting(grid, tmp_path, 20, checkpoint_every="0.2s")
    counting.add_worker()
    counting.await_save(20)
    grid.cli("restart", "coordinator")
    counting.order(50)
    counting.await_save(50)
    await_stored(50)
    counting.evict()
    grid.cli("restart", "coordinator")
    assert (counting.finish_elsewhere(), counting.numbers()) == (["evicted", "succeeded"], ALL)
    await_stored()

    doomed = Counting(grid, tmp_path, 0)
    doomed.evict_at(33)
    await_stored(33)
    doomed.application.delete()
    await_stored()


@pytest.mark.slow
def test_it_goes_on_from_either_copy_and_starts_over_once_both_are_lost(make_grid, tmp_path):
    def lose_copies(*warehouses):
        for name in warehouses:
            files = list((grid.local.folder / name / "files").glob("*/*"))
            assert files
            for file in files:
                file.unlink()

    grid = make_grid(workers=0, scale={"warehouse": 2})
    counting = Counting(grid, tmp_path, 0, replicas=2)
    for reached, warehouses in ((20, ["warehouse"]), (40, ["warehouse-2"]), (60, ["warehouse", "warehouse-2"])):
        counting.evict_at(reached)
        lose_copies(*warehouses)
    assert (counting.finish_elsewhere(), counting.numbers()) == (["evicted"] * 3 + ["succeeded"], ALL[:60] + ALL)
    assert "it started over" in counting.job.attempts[-1].notes[0]


@pytest.mark.slow
def test_a_grid_restored_from_a_backup_goes_on_from_the_checkpoint(make_grid, servers, tmp_path):
    counting = Counting(make_grid(workers=0), tmp_path, 0)
    counting.evict_at(52)
    counting.grid.cli("backup", tmp_path / "backup")
    counting.grid.cli("down")
    with servers.backends() as backends, RunningGrid(tmp_path / "new") as counting.grid:
        counting.grid.home.mkdir()
        counting.grid.cli("restore", tmp_path / "backup")
        counting.grid.cli("up", "--amqp-url", backends.amqp_url)
        counting.application = Grid(counting.grid.url, counting.grid.token).application(counting.application.id)
        counting.job = next(counting.application.jobs())
        assert (counting.finish_elsewhere(), counting.numbers()) == (["evicted", "succeeded"], ALL)
