"""A reservation on a real grid that is full of long jobs."""

import pytest

from idlegrid import Grid
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def attempts(application):
    return [attempt for job in application.jobs() for attempt in job.attempts]


def evictions(application):
    return [attempt for attempt in attempts(application) if attempt.outcome == "evicted"]


def test_its_jobs_start_on_time_and_evict_only_what_they_need(make_grid):
    running = make_grid(workers=2, cpus=2)
    with Grid(running.url, running.token) as grid:
        filler = grid.submit(["sleep", "600"], array=range(8))
        wait_until(lambda: len(list(filler.jobs("running"))) == 4)
        reservation = grid.reservations.request(cpus=2, start="+12s", duration="5m", confirm=True)
        first = grid.submit(["sleep", "1"], array=range(2), reservation=reservation.id)
        assert first.why().reason == "reservation"

        assert first.wait(60).state == "succeeded"
        delays = [(each.started - reservation.start).total_seconds() for each in attempts(first)]
        assert len(delays) == 2
        assert all(-0.05 < delay < 5 for delay in delays), delays
        assert [each.reason for each in evictions(filler)] == ["reserved"] * 2
        assert all((reservation.start - each.ended).total_seconds() < 5 for each in evictions(filler))

        wait_until(lambda: len(list(filler.jobs("running"))) == 4)
        stream = grid.submit(["true"], array=range(200), reservation=reservation.id)
        assert stream.wait(60).state == "succeeded"
        assert len(evictions(filler)) == 4
        assert {each.cost for each in attempts(stream)} == {0}

        gang = grid.submit(["true"], mpi=2, reservation=reservation.id)
        assert gang.wait(60).state == "succeeded"
        filler.cancel()


def test_jobs_that_outlast_a_reservation_give_way_to_another_user(make_grid):
    running = make_grid(workers=0)
    running.start_worker("shared", "--cpus", "2")
    with Grid(running.url, running.token) as grid:
        wait_until(grid.workers, 60)
        reservation = grid.reservations.request(cpus=1, start="now", duration="5m", confirm=True)
        own = grid.submit(["sleep", "600"], array=range(2), reservation=reservation.id)
        wait_until(lambda: len(list(own.jobs("running"))) == 2)
        grid.reservations.cancel(reservation)
        with Grid(running.url, grid.create_token("user", user="grace").token) as other:
            assert other.submit(["true"]).wait(60).state == "succeeded"
        [evicted] = evictions(own)
        assert (evicted.reason, "was over" in evicted.message) == ("reserved", True)
        own.cancel()
