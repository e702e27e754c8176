"""Two whole grids, a home and a host, and a link between them that a test can cut."""

import socket
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from idlegrid import Grid
from tests.faults.relay import Relay, _in_thread
from tests.support.grid import RunningGrid, running_grid
from tests.support.waiting import wait_until

HOST_WORKER = "lender"
GUEST_USER = "faraway"


class Link(Relay):
    """To a grid's api, and to its warehouse, whose traffic alone `uploaded` and `download_rate` are about."""

    def __init__(self, grid):
        super().__init__(grid)
        host, port = urlsplit(self.url).hostname, urlsplit(grid.url).port
        self.url = f"http://{host}:{port}"
        self._listeners.append(socket.create_server((host, port)))
        _in_thread(self._serve, self._listeners[-1], self._pass_requests, self._pass_requests)

    def cut(self):
        self.block()

    def mend(self):
        self.blocked = False

    def _pass_requests(self, stream):
        """A connection that was being accepted at the cut has not been closed."""
        while (data := stream.read1(1 << 16)) and not self.blocked:
            yield data


@dataclass
class Pair:
    home: RunningGrid
    host: RunningGrid
    link: Link
    token: str
    """Of the host's user GUEST_USER."""

    def flock(self, *options, name="away"):
        """Lets the home's jobs overflow to the host, through the link."""
        self.home.cli("flock", "add", name, self.link.url, "--token", self.token, *options)


def client(grid, token=None):
    return Grid(grid.url, token or grid.token)


def add_lender(grid, name=HOST_WORKER, *options, cpus=2):
    """A worker that takes anyone's jobs, which those of `up` do not. It ends with the test."""
    process = grid.start_worker(name, "--cpus", cpus, *options)
    with client(grid) as api:
        wait_until(lambda: any(each.name == name and each.state == "idle" for each in api.workers()), 60, name)
    return process


@contextmanager
def running_pair(servers, tmp_path_factory, home=None, host=None):
    """Neither has a worker, unless `home` or `host`, the options of `running_grid`, say so: see `add_lender`."""
    with ExitStack() as stack:
        home_grid, host_grid = (
            stack.enter_context(running_grid(servers, tmp_path_factory.mktemp("grid"), **{"workers": 0} | (each or {})))
            for each in (home, host)
        )
        link = stack.enter_context(closing(Link(host_grid)))
        yield Pair(home_grid, host_grid, link, host_grid.json("user", "add", GUEST_USER)["token"])
