import itertools
import os
import random
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from idlegrid_local import ports
from tests.support.grid import ending_new_workers, running_grid
from tests.support.servers import Servers

settings.register_profile(
    "idlegrid", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("idlegrid")

# Jobs run at the lowest priority, and would starve beside tests and servers that were far above it.
_NICENESS = 16
if hasattr(os, "nice"):
    os.nice(max(0, _NICENESS - os.nice(0)))

# Below those of the grids that tests start through the command line.
_PORTS = range(10_000, 15_000)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that skips, as for lack of root or software.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


def _refuse_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]}, and --no-skips forbids that"
    return report


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_desktop(tmp_path_factory):
    """No worker of a test's looks at a display or a container engine that the test did not start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDLEGRID_CONTAINERS", "none")
        patch.setenv("IDLEGRID_HOME", str(tmp_path_factory.mktemp("home")))
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_ports():
    """A port is free from when it is picked until its server starts, so no two pickers may share a range."""
    number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    size = len(_PORTS) // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    # Not from the start, lest two runs at once pick the same.
    own = itertools.islice(itertools.cycle(_PORTS[number * size :][:size]), random.SystemRandom().randrange(size), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ports, "candidates", lambda: itertools.islice(own, size))
        yield


@pytest.fixture(autouse=True)
def _no_worker_outlives_its_test():
    """On a shared grid it would take the next tests' jobs."""
    with ending_new_workers():
        yield


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """A real RabbitMQ and a real MongoDB, shared by the whole run."""
    with Servers(tmp_path_factory.mktemp("servers")).running() as running:
        yield running


@pytest.fixture
def backends(servers):
    """A virtual host and a database prefix that no other test uses."""
    with servers.backends() as own:
        yield own


@pytest.fixture(scope="session")
def grid(servers, tmp_path_factory):
    """A whole grid with one worker of 2 CPUs, shared by the whole run. Tests that break things use `make_grid`."""
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=1, cpus=2) as running:
        running.takes_extra_workers = False
        yield running


@pytest.fixture(scope="module")
def module_grid(servers, tmp_path_factory):
    """The like, for a module whose tests add workers."""
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=1, cpus=2) as running:
        yield running


@pytest.fixture(scope="module")
def pair(servers, tmp_path_factory):
    """A home that flocks to a host."""
    # Imported late: most runs have no use for it.
    from tests.support.pairs import running_pair

    with running_pair(servers, tmp_path_factory) as running:
        running.flock()
        yield running


@pytest.fixture
def make_grid(servers, tmp_path_factory):
    """Makes grids for one test alone. The options are those of `running_grid` and `LocalGrid.up`."""
    with ExitStack() as stack:

        def make(workers=1, cpus=2, **options):
            home = tmp_path_factory.mktemp("grid")
            return stack.enter_context(running_grid(servers, home, workers=workers, cpus=cpus, **options))

        yield make
