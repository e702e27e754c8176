"""The measures in which idlegrid is held against an ideal, a plain tool, or itself."""

import os
import shutil
import statistics
import subprocess
import sys
import time

import psutil

from tests.benchmarks import common
from tests.benchmarks.common import SLOTS, TRUE, timed
from tests.benchmarks.comparison import Idlegrid
from tests.benchmarks.harness import MB, ROOT, SERVERS, cpu_seconds, memory_growth
from tests.benchmarks.report import listed, number
from tests.support.grid import IDLEGRID

_BLAST_BY_XARGS = """
awk '/^>/{if(n++%4==0)f=sprintf("part%04d.fa",k++)} {print > f}' queries.fa
ls part*.fa | BLAST_USAGE_REPORT=false xargs -P2 -I@ blastp -db db -evalue 1e-5 -outfmt 6 -query @ -out @.tsv
cat part*.tsv > xargs.tsv && rm part*
"""


def sleeps(bench, report, runs):
    system = Idlegrid(bench.client)
    seconds = statistics.median(timed(lambda: common.run(system, ["sleep", "0.1"], 200)) for _ in range(runs))
    report.row("200 runs of `sleep 0.1`", f"{number(seconds)} s", 20 / SLOTS / seconds, ">=", 0.95, "of the ideal")


def blast(bench, report, runs):
    folder = shutil.copytree(ROOT / "examples" / "blast", bench.folder / "blast")
    if subprocess.run(["./prepare.sh"], cwd=folder, capture_output=True).returncode:
        report.skipped.append("the BLAST search, which needs Debian's ncbi-blast+ and mmseqs2-examples")
        return
    ways = {
        "idlegrid": lambda: bench.client.submit_workflow(folder / "workflow.yaml").wait().fetch(folder, overwrite=True),
        "`xargs -P2`": lambda: subprocess.run(["sh", "-ec", _BLAST_BY_XARGS], cwd=folder, check=True),
    }
    rounds = [{name: timed(way) for name, way in ways.items()} for _ in range(runs)]
    assert (folder / "hits.tsv").read_bytes() == (folder / "xargs.tsv").read_bytes()
    seconds = {name: statistics.median(each[name] for each in rounds) for name in ways}
    report.row("the BLAST search", listed(seconds, "s"), seconds["idlegrid"] / seconds["`xargs -P2`"], "<=", 1.1, "x")


def depth(bench, report, runs):
    """Needs an empty grid."""
    client, system = bench.client, Idlegrid(bench.client)

    def rate():
        return statistics.median(common.throughput(system) for _ in range(runs))

    def status_seconds(application):
        return statistics.median(timed(application.status) for _ in range(1000))

    def succeeded(application, count):
        """When it had got that far, and exactly how far it had got."""
        while (done := application.counts.get("succeeded", 0)) < count:
            time.sleep(1)
        return time.perf_counter(), done

    common.throughput(system, 2000)
    small = client.submit(TRUE, cpus=1000)
    empty_rate, empty_status = rate(), status_seconds(small)
    small.cancel()
    stuck = client.submit(TRUE, array=range(1_000_000), cpus=1000)
    statuses = {"1,000,000 queued": status_seconds(stuck)}
    stuck.cancel()
    large = client.submit(TRUE, array=range(1_200_000))
    (began, first), (ended, last) = succeeded(large, 1), succeeded(large, 200_000)
    large.hold()
    rates = {"with 1,000,000 queued": (last - first) / (ended - began), "after 200,000 have ended": rate()}
    statuses["200,000 ended"] = status_seconds(large)
    large.cancel()
    for name, value in rates.items():
        figures = f"{number(value)} jobs/s; on an empty grid {number(empty_rate)}"
        report.row(f"job rate {name}", figures, value / empty_rate, ">=", 0.8, "x")
    figures = listed({"empty": empty_status, **statuses}, "ms", 1000)
    report.row("`status`, the slower", figures, empty_status / max(statuses.values()), ">=", 0.8, "x as quick")


def large_files(bench, report, runs):
    client, path = bench.client, bench.folder / "large"
    block = os.urandom(MB)
    with path.open("wb") as file:
        file.writelines(block for _ in range(2000))

    def renew(way):
        """Content that neither the warehouse nor the worker has, with nothing left to flush."""
        for leftover in ("copy", "out"):
            (bench.folder / leftover).unlink(missing_ok=True)
        with path.open("r+b") as file:
            file.write(os.urandom(32))
        if way is from_worker:
            shutil.copy(path, bench.folder / "copy")
        os.sync()

    def to_worker():
        assert client.submit(["test", "-s", "large"], inputs=path).wait().state == "succeeded"

    def from_worker():
        # A rename, so that making the output takes no time.
        assert client.submit(["mv", bench.folder / "copy", "out"], outputs="out").wait().fetch(bench.folder)

    def by_hand():
        subprocess.run(
            ["sh", "-ec", "sha256sum large; cp large copy"], cwd=bench.folder, check=True, capture_output=True
        )

    seconds = {way: [] for way in (by_hand, to_worker, from_worker)}
    common.warm_up(Idlegrid(client))
    ((agent, *runners),) = bench.workers()
    others = {"the client": psutil.Process(), "the worker": agent} | {
        f"runner {at}": it for at, it in enumerate(runners)
    }
    with memory_growth(bench.processes(*SERVERS) | others) as growth:
        for _ in range(runs):
            for way, taken in seconds.items():
                renew(way)
                taken.append(timed(way))
    path.unlink()
    baseline = statistics.median(seconds[by_hand])
    for name, way in (("a 2 GB input, to the worker", to_worker), ("a 2 GB output, back", from_worker)):
        taken = statistics.median(seconds[way])
        figures = f"{number(taken)} s; `sha256sum` and `cp` {number(baseline)} s"
        report.row(name, figures, taken / baseline, "<=", 2, "x")
    report.row("the same", f"{max(growth, key=growth.get)} grew the most", max(growth.values()), "<", 100, "MB")


def shared_input(bench, report, runs):
    """Needs two workers."""
    path = bench.folder / "shared"
    path.write_bytes(os.urandom(100 * MB))
    script = 'echo "$IDLEGRID_WORKER $(stat --format=%i shared)"'
    files = set(Idlegrid(bench.client).collect(bench.client.submit(shell=script, inputs=path, array=range(1000))))
    assert len({file.split()[0] for file in files}) == 2, "one worker did all of the jobs"
    written = [sum(each.io_counters().write_chars for each in worker) / MB for worker in bench.workers()]
    figures = f"two workers wrote {' and '.join(map(number, written))} MB; the jobs saw {len(files)} distinct files"
    report.row(
        "1,000 jobs sharing 100 MB", figures, max(len(files) / 2, round(max(written) / 100)), "=", 1, "copy each"
    )


def idle_worker(bench, report, runs):
    """After it has worked, which is when it is largest."""
    common.run(Idlegrid(bench.client), TRUE, 5000)
    ((worker, *runners),) = bench.workers()
    assert len(runners) == SLOTS
    time.sleep(6)
    before = sum(map(cpu_seconds, [worker, *runners]))
    time.sleep(30)
    share = (sum(map(cpu_seconds, [worker, *runners])) - before) / 30
    sizes = {"RSS": worker.memory_info().rss, "runners": sum(each.memory_full_info().uss for each in runners)}
    report.row("an idle worker", listed(sizes, "MB", 1 / MB), sum(sizes.values()) / MB, "<", 60, "MB")
    report.row("the same", "over 30 s", share * 100, "<", 0.5, "% of a core")


def start_up(bench, report, runs):
    commands = {"`idlegrid --help`": [IDLEGRID, "--help"], "`python -c pass`": [sys.executable, "-c", "pass"]}
    rounds = [
        {name: timed(lambda command=command: subprocess.check_output(command)) for name, command in commands.items()}
        for _ in range(30)
    ]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in commands}
    ours, bare = seconds.values()
    report.row("start-up", listed(seconds, "ms", 1000), ours / bare, "<=", 7, "x")
