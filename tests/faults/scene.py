"""A user with workers of their own, so that tests can share a grid, and one can go on while another waits."""

import secrets
import time
from contextlib import ExitStack

from idlegrid import Grid
from tests.faults.relay import Relay
from tests.support.grid import RunningGrid
from tests.support.rest import Rest
from tests.support.waiting import wait_until

PATIENCE = 120


class Scene(ExitStack):
    def __init__(self, grid):
        super().__init__()
        self.user = f"user{secrets.token_hex(4)}"
        token = Rest(grid.url, grid.token).json("POST", "/tokens", {"role": "user", "user": self.user})["token"]
        self.rest = Rest(grid.url, token)
        self.client = self.enter_context(Grid(grid.url, token))
        self.token = token
        self.grid = grid
        as_user = RunningGrid(grid.home)
        as_user.env |= {"IDLEGRID_TOKEN": token}
        self.cli, self.env = as_user.cli, as_user.env

    def start_worker(self, name, *options, through=None, prefix=()):
        route = ("--url", through.url) if through else ()
        worker = self.grid.start_worker(name, "--only-user", self.user, *route, *options, prefix=prefix)
        self.callback(worker.kill)
        return worker

    def relay(self):
        self.callback((relay := Relay(self.grid)).close)
        return relay

    def folder_of(self, worker):
        return self.grid.home / "extra-workers" / worker

    def wait_for_workers(self, *states):
        def are_so():
            own = [each.state for each in self.client.workers() if each.only_user == self.user]
            return sorted(own) == sorted(states)

        wait_until(are_so, PATIENCE, f"workers that are {states}")


def outcomes(application):
    """Of each job's attempts, with their workers."""
    return [[(each.worker, each.outcome) for each in job.attempts] for job in application.jobs()]


def let_pass(seconds, since):
    """For a test that something does not happen however long one waits."""
    time.sleep(max(0, since + seconds - time.monotonic()))
