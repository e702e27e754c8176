"""A client whose connections land on a frozen api replica."""

import os
import signal

import pytest

from idlegrid import Grid
from idlegrid._network import replicas


@pytest.mark.slow
def test_requests_get_past_a_frozen_replica_on_the_shared_port(make_grid, monkeypatch):
    grid = make_grid()
    grid.cli("scale", "api=2")
    monkeypatch.setattr(replicas, "_USUAL_SECONDS", 0.5)
    monkeypatch.setattr(replicas, "_PROBE_SECONDS", (0.5,) * 30)
    # A request that waited this long at the frozen one would outlast the test's own limit.
    monkeypatch.setattr(replicas, "ANSWER_SECONDS", 3600)
    frozen = grid.pid("api-2")
    os.kill(frozen, signal.SIGSTOP)
    try:
        for number in range(10):
            # Each new connection has an even chance of reaching the frozen one.
            with Grid(grid.url, grid.token) as client:
                [job] = client.submit(["echo", number]).wait(60).jobs()
                assert job.stdout() == b"%d\n" % number
    finally:
        os.kill(frozen, signal.SIGCONT)
