"""A sweep of short jobs through a flock's bridge, against the same sweep submitted to the host. They take turns.

python -m tests.benchmarks.flocking [JOBS [RUNS]]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import BenchGrid, hardware, stay_on_loopback

_LONE_JOBS = 20


def seconds_for(grid, jobs):
    began = time.perf_counter()
    application = grid.submit(["true"], **({"array": range(jobs)} if jobs > 1 else {})).wait()
    assert application.counts == {"succeeded": jobs}, application.counts
    return time.perf_counter() - began


def compare(grids, jobs, runs):
    sweeps, lone = ({name: [] for name in grids} for _ in range(2))
    for grid in grids.values():
        seconds_for(grid, 1)
    for _ in range(runs):
        for name, grid in grids.items():
            sweeps[name].append(seconds_for(grid, jobs))
            lone[name] += [seconds_for(grid, 1) for _ in range(min(jobs, _LONE_JOBS))]
    for name in grids:
        rate, delay = jobs / statistics.median(sweeps[name]), 1000 * statistics.median(lone[name])
        print(f"{name}: {rate:,.0f} jobs a second in a sweep of {jobs:,}; {delay:.0f} ms for a lone job")


def main(jobs=10_000, runs=3):
    stay_on_loopback()
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as folder,
        BenchGrid(Path(folder, "home"), workers=0, cpus=None).running() as home,
        BenchGrid(Path(folder, "host"), workers=1, cpus=2).running() as host,
    ):
        home.client.flocks.add("away", host.client.url, host.client.create_token("user").token)
        compare({"at the host": host.client, "through the bridge": home.client}, jobs, runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
