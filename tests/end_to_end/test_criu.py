"""An unchanged program that counts to 100 moves between sandboxed workers through CRIU, on a real grid."""

import os
import signal

import pytest

from idlegrid import Grid
from tests.support.criu import criu_folder
from tests.support.grid import new_name
from tests.support.waiting import wait_until

# It keeps no state but in its memory. Each number costs 5 ms of CPU, and it counts no further than a shared file says.
COUNTER = """
import os, sys, time
for number in range(1, 101):
    while number > os.path.getsize(sys.argv[1]):
        time.sleep(0.05)
    began = time.thread_time()
    while time.thread_time() < began + 0.005:
        pass
    print(number, flush=True)
"""
ALL = list(range(1, 101))
LONG_UP = ("unshare", "--time", "--monotonic", "10000000", "--boottime", "10000000")


@pytest.fixture
def grid(module_grid):
    return module_grid


class Move:
    def __init__(self, grid, folder, before="", **keys):
        self._grid, self.shared, self._team = grid, folder / "shared", new_name("team")
        self._criu = criu_folder()
        self.shared.mkdir(0o755)
        (self.shared / "limit").write_bytes(bytes(50))
        self._application = Grid(grid.url, grid.token).submit(
            ["/usr/bin/python3", "-ISc", before + COUNTER, self.shared / "limit"],
            checkpoint="auto",
            requirements=f'Team == "{self._team}"',
            **keys,
        )
        self.job = next(self._application.jobs())

    def add_worker(self, *prefix):
        options = ("--sandbox", "strict", "--share", self._criu, "--share", self.shared)
        prefix = (*prefix, "env", f"PATH={self._criu}:{os.environ['PATH']}")
        return self._grid.start_worker(new_name("pc"), "--attr", f'Team="{self._team}"', *options, prefix=prefix)

    def numbers(self):
        return list(map(int, self.job.stdout().split()))

    def count_to_50(self, *prefix):
        worker = self.add_worker(*prefix)
        wait_until(lambda: 50 in self.numbers(), what="the number 50")
        return worker

    def evict_at_50(self, *prefix):
        worker = self.count_to_50(*prefix)
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0

    def finish_elsewhere(self):
        (self.shared / "limit").write_bytes(bytes(100))
        self.add_worker()
        assert self._application.wait(80).state == "succeeded"
        before, after = self.job.refresh().attempts
        assert before.worker != after.worker
        return before, after


def test_evicted_at_50_it_finishes_on_a_machine_with_other_clocks_and_its_log_and_cpu_time_cover_both(grid, tmp_path):
    move = Move(grid, tmp_path)
    move.evict_at_50(*LONG_UP)
    before, after = move.finish_elsewhere()
    assert (before.outcome, after.resumed_from, move.numbers()) == ("evicted", 1, ALL)
    assert min(before.cpu_seconds, after.cpu_seconds) >= 0.24
    assert move.job.cpu_seconds == pytest.approx(before.cpu_seconds + after.cpu_seconds)


@pytest.mark.slow
def test_its_worker_killed_after_a_periodic_image_it_finishes_elsewhere(grid, tmp_path):
    move, saves = Move(grid, tmp_path, checkpoint_every="0.5s"), set()
    worker = move.count_to_50()
    # The first may have been there, and the second on its way, before it got so far.
    wait_until(lambda: saves.add(repr(move.job.refresh().checkpoint)) or len(saves) > 3, what="more images")
    worker.kill()
    before, after = move.finish_elsewhere()
    assert (before.outcome, after.resumed_from, move.numbers()) == ("lost", 1, ALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "note"),
    [
        ("import os; os.system('sleep 300 &')", "its process image could not be taken"),
        # On the next worker, this file has another size.
        ("import sys; held = open(sys.argv[1])", "it started over, since its process image could not be restored"),
    ],
    ids=["taken", "restored"],
)
def test_where_the_image_cannot_be_taken_or_restored_it_says_so_and_starts_over(grid, tmp_path, first, note):
    move = Move(grid, tmp_path, before=first)
    move.evict_at_50()
    _, after = move.finish_elsewhere()
    assert (after.resumed_from, move.numbers()) == (None, ALL[:50] + ALL)
    assert note in grid.cli("jobs", move.job.id).stdout
