"""idlegrid beside the floor and its peers. They take turns, so that a slow spell of the machine falls on all alike."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.benchmarks import common
from tests.benchmarks.harness import ROOT, SERVERS, fresh_grid, memory_growth
from tests.benchmarks.report import listed, number
from tests.support.servers import Servers

PEERS = ("HyperQueue", "Dask", "Celery")
ORDER = ("idlegrid", "floor", *PEERS)

# The measures in which idlegrid is judged against each system, and so takes turns with it, and how many turns.
RIVALRIES = {
    "Dask": {"latency": 5, "chain": 5},
    "floor": {"throughput": 3},
    "HyperQueue": {},
    "Celery": {"separate": 1},
}

PEERS_PYTHON = ROOT / ".venv-peers" / "bin" / "python"


class Idlegrid(common.System):
    """Through the public client alone."""

    def __init__(self, client, **options):
        self._client = client
        self._options = options

    def submit(self, command, count):
        return self._client.submit(command, array=range(count) if count > 1 else None, **self._options)

    def submit_chain(self, command, length):
        steps = {f"s{at}": {"run": command, "needs": [f"s{at - 1}"] if at else []} for at in range(length)}
        return self._client.submit_workflow({"steps": steps})

    def collect(self, handle):
        assert handle.wait().state == "succeeded"
        return [job.stdout() for job in handle.jobs()]


@contextlib.contextmanager
def peer(name, folder):
    """Starts a system in processes of its own, and yields a function that has it make one measure."""
    with contextlib.ExitStack() as stack:
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(folder)}
        if name == "Celery":
            servers = stack.enter_context(Servers(Path(tempfile.mkdtemp(dir=folder))).running())
            backends = stack.enter_context(servers.backends())
            environment |= {"BENCH_AMQP_URL": backends.amqp_url, "BENCH_MONGO_URL": backends.mongo_url}
        log = stack.enter_context((folder / f"{name}.log").open("w+"))
        command = [PEERS_PYTHON if name in PEERS else sys.executable, "-m", f"tests.benchmarks.peers.{name.lower()}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        process = stack.enter_context(subprocess.Popen(command, env=environment, start_new_session=True, **pipes))
        stack.callback(os.killpg, process.pid, signal.SIGKILL)

        def measure(measure_name):
            os.killpg(process.pid, signal.SIGCONT)
            print(measure_name, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, f"{name} failed:\n{Path(log.name).read_text()[-3000:]}"
            # Stopped, it takes no CPU from the turns of others.
            os.killpg(process.pid, signal.SIGSTOP)
            return json.loads(answer)

        yield measure


def compare(bench, report, runs):
    ours = Idlegrid(bench.client)
    common.warm_up(ours)
    figures = defaultdict(lambda: defaultdict(list))
    for _ in range(runs):
        for system, rivalries in RIVALRIES.items():
            with peer(system, bench.folder) as measure:
                for name in _measures_of(system):
                    for _ in range(rivalries.get(name, 1)):
                        figures[name][system].append(measure(name))
                        if name in rivalries:
                            figures[name]["idlegrid"].append(common.MEASURES[name](ours))
    medians = {name: {system: statistics.median(all) for system, all in each.items()} for name, each in figures.items()}
    medians = {name: {system: each[system] for system in ORDER if system in each} for name, each in medians.items()}
    accepted = medians.pop("accept")
    _report(report, **medians)
    with fresh_grid(workers=1, cpus=common.SLOTS) as unused:
        _accept_a_million(unused, report, accepted)


def sandboxed(bench, report, runs):
    """A sandboxed worker joins the grid's own, which takes none of these jobs."""
    ours, rates = Idlegrid(bench.client, requirements='Sandbox == "strict"'), defaultdict(list)
    with bench.extra_worker("--cpus", str(common.SLOTS), "--sandbox", "strict"), peer("floor", bench.folder) as measure:
        common.warm_up(ours)
        for _ in range(runs * RIVALRIES["floor"]["throughput"]):
            rates["floor"].append(measure("throughput"))
            rates["idlegrid"].append(common.throughput(ours))
    medians = {system: statistics.median(rates[system]) for system in ("idlegrid", "floor")}
    ratio = medians["idlegrid"] / medians["floor"]
    report.row("20,000 runs of `true`, sandboxed", listed(medians, "jobs/s"), ratio, ">=", 0.4, "x the floor")


def _measures_of(system):
    further = {"floor": [], "Celery": ["separate", "accept"]}.get(system, ["accept"])
    return ["latency", "chain", "throughput", *further]


def _report(report, throughput, separate, latency, chain):
    rate = throughput["idlegrid"]
    report.row(
        "20,000 runs of `true`", listed(throughput, "jobs/s"), rate / throughput["floor"], ">=", 0.5, "x the floor"
    )
    report.row("the same", "", rate / max(throughput[name] for name in PEERS), ">=", 2, "x the fastest peer")
    ratio = separate["idlegrid"] / separate["Celery"]
    report.row("2,000 separate submissions", listed(separate, "jobs/s"), ratio, ">=", 0.5, "x Celery")
    report.row("one job", listed(latency, "ms", 1000), latency["idlegrid"] / latency["Dask"], "<=", 2, "x Dask")
    report.row("a chain, per hop", listed(chain, "ms", 1000), chain["idlegrid"] / chain["Dask"], "<=", 3, "x Dask")


def _accept_a_million(bench, report, peers):
    submitted = []
    common.warm_up(Idlegrid(bench.client))
    with memory_growth(bench.processes(*SERVERS)) as growth:
        seconds = common.timed(lambda: submitted.append(bench.client.submit(["sleep", "1"], array=range(1_000_000))))
        # What the submit sets off, such as storing and scheduling, counts too.
        with contextlib.suppress(TimeoutError):
            submitted[0].wait(timeout=12)
    submitted[0].cancel()
    figures = f"idlegrid {number(seconds)} s; for 100,000: {listed(peers, 's')}"
    report.row("accept 1,000,000 jobs", figures, seconds / min(peers.values()), "<", 0.1, "x the quickest peer")
    report.row("the same", f"{max(growth, key=growth.get)} grew the most", max(growth.values()), "<", 50, "MB")
