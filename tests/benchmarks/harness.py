"""What both benchmarks need: a grid of their own, a private network, and figures about processes."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from idlegrid import Grid
from idlegrid_local import conda, mongodb, rabbitmq
from idlegrid_local.grid import LocalGrid
from tests.support.servers import stopped_afterwards
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
MB = 1_000_000
SERVERS = ("api", "coordinator", "scheduler", "worker-gateway", "warehouse", "rabbitmq", "mongodb")

_ISOLATED = "IDLEGRID_BENCH_ISOLATED"


def stay_on_loopback():
    """Starts again in a network namespace that has only `lo`, where one can be had, so that no peer phones home."""
    conda.provide_or_find(rabbitmq.PACKAGE, "rabbitmq-server", "--amqp-url")
    conda.provide_or_find(mongodb.PACKAGE, "mongod", "--mongo-url")
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if _ISOLATED in os.environ or not shutil.which("unshare"):
        return
    if subprocess.run([*unshare, "ip", "link", "set", "lo", "up"], capture_output=True).returncode == 0:
        command = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
        os.execvpe("unshare", command, os.environ | {_ISOLATED: "1"})


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores ({model}), {memory:.0f} GiB, Python {platform.python_version()}"


class BenchGrid:
    def __init__(self, folder, workers, cpus):
        self.folder = folder
        self.local = LocalGrid(folder / "home")
        self._options = {"workers": workers, "cpus": cpus}

    @contextlib.contextmanager
    def running(self):
        self.local.folder.mkdir(parents=True)
        with stopped_afterwards(self.local.supervision), Grid(*self.local.up(**self._options)[:2]) as self.client:
            yield self

    @contextlib.contextmanager
    def extra_worker(self, *options):
        plan = self.local.plan()
        command = [sys.executable, "-m", "idlegrid_worker", "start", "--url", plan.worker_url(), "--name", "extra"]
        command += ["--dir", self.folder / "extra", "--policy", "dedicated", "--containers", "none", *options]
        environment = os.environ | {"IDLEGRID_JOIN_TOKEN": plan.settings.secrets.join_token}
        with self.local.log("extra").open("a") as log, subprocess.Popen(command, env=environment, stderr=log) as worker:
            try:
                wait_until(
                    lambda: worker.poll() is not None or "extra" in [each.name for each in self.client.workers()]
                )
                assert worker.poll() is None, Path(log.name).read_text()
                yield
            finally:
                worker.terminate()

    def processes(self, *services):
        return {each.name: psutil.Process(each.pid) for each in self.local.processes() if each.service in services}

    def workers(self):
        """Each worker's agent, and then its runners."""
        return [[agent, *agent.children()] for agent in self.processes("worker").values()]


@contextlib.contextmanager
def fresh_grid(workers, cpus=None):
    with tempfile.TemporaryDirectory(prefix="idlegrid-bench-") as name:
        bench = BenchGrid(Path(name), workers, cpus)
        with bench.running():
            yield bench


def cpu_seconds(process):
    """Its own, without its children's. The kernel's count in nanoseconds is exact even for a nearly idle process."""
    total = 0
    for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):
            total += int(path.read_text().split()[0])
    return total / 1e9


@contextlib.contextmanager
def memory_growth(processes):
    """Yields a dict that ends up with how far each process's RSS rose, in MB."""
    before = {name: process.memory_info().rss for name, process in processes.items()}
    growth = dict.fromkeys(processes, 0.0)
    done = threading.Event()

    def sample():
        for name, process in processes.items():
            growth[name] = max(growth[name], (process.memory_info().rss - before[name]) / MB)

    def keep_sampling():
        while not done.wait(0.05):
            sample()

    sampler = threading.Thread(target=keep_sampling)
    sampler.start()
    try:
        yield growth
    finally:
        done.set()
        sampler.join()
        sample()
