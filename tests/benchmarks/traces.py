"""Real workflows on simulated machines, with the real coordinator and scheduler.

DIR holds traces in WfFormat 1.5, such as those of the WfCommons project's WfInstances.
"""

import argparse
import heapq
import json
import random
import statistics
import sys
from collections import deque
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.report import Report, number
from tests.support.workshop import Workshop, job

TARGETS = {8: 15, 16: 30}
"""By the number of machines, how many per cent below first-come, random placement the makespans are to be."""

ERROR = 0.3
SEEDS = 10
_RANDOM_PLACEMENTS = 200


class Trace(NamedTuple):
    name: str
    seconds: dict[str, float]
    parents: dict[str, list[str]]


def read_trace(path):
    whole = json.loads(path.read_text(encoding="utf-8-sig"))
    tasks = whole["workflow"]["specification"]["tasks"]
    names = {task["id"]: f"task{at}" for at, task in enumerate(tasks)}
    seconds = {names[task["id"]]: task["runtimeInSeconds"] for task in whole["workflow"]["execution"]["tasks"]}
    parents = {names[task["id"]]: [names[parent] for parent in task["parents"]] for task in tasks}
    return Trace(path.stem.partition("-")[0], seconds, parents)


def evenly_spaced(machines):
    return [1 + 3 * at / (machines - 1) for at in range(machines)]


def lower_bound(trace, speeds):
    """The longest chain on the fastest machine, or all the work spread over all the machines."""
    ends = {}
    for task in TopologicalSorter(trace.parents).static_order():
        ends[task] = trace.seconds[task] + max((ends[parent] for parent in trace.parents[task]), default=0)
    return max(max(ends.values()) / max(speeds), sum(trace.seconds.values()) / sum(speeds))


def first_come_random(trace, speeds, rng):
    """Tasks start in the order in which they became ready, each on any machine that is free."""
    sorter, free, ready, running, now = TopologicalSorter(trace.parents), list(speeds), deque(), [], 0.0
    sorter.prepare()
    while sorter.is_active():
        ready += sorted(sorter.get_ready(), key=list(trace.parents).index)
        while ready and free:
            task, speed = ready.popleft(), free.pop(rng.randrange(len(free)))
            heapq.heappush(running, (now + trace.seconds[task] / speed, task, speed))
        now, task, speed = heapq.heappop(running)
        free.append(speed)
        sorter.done(task)
    return now


def planned(trace, speeds, rng, error=ERROR):
    """The grid knows the speeds by the workers' Mips, and the times by each step's `estimate`, for a typical worker."""
    workshop, typical = Workshop(), statistics.median(speeds)
    for at, speed in enumerate(rng.sample(speeds, len(speeds))):
        workshop.add(f"machine{at}", speed)
    steps = {
        task: job(seconds, seconds / typical * rng.uniform(1 - error, 1 + error), needs=trace.parents[task])
        for task, seconds in trace.seconds.items()
    }
    return workshop.run_to_end(workshop.submit(**steps))


def compare(traces, report, seeds):
    for machines, target in TARGETS.items():
        speeds, gains = evenly_spaced(machines), []
        for trace in traces:
            bound = lower_bound(trace, speeds)
            baseline = statistics.mean(
                first_come_random(trace, speeds, random.Random(seed)) for seed in range(_RANDOM_PLACEMENTS)
            )
            makespans = [planned(trace, speeds, random.Random(seed)) for seed in range(seeds)]
            mean = statistics.mean(makespans)
            gains.append(100 * (1 - mean / baseline))
            figures = (
                f"first-come {number(baseline)} s, planned {number(mean)} s ({number(min(makespans))} to"
                f" {number(max(makespans))}), gain {gains[-1]:.1f}%, lower bound {number(bound)} s"
            )
            report.row(f"{trace.name} on {machines} machines", figures, mean / bound, ">=", 1, "x the bound")
        figures = f"{len(traces)} traces, {seeds} seeds each"
        report.row(f"mean gain on {machines} machines", figures, statistics.mean(gains), ">=", target, "%")


def read_folder(folder):
    if not (paths := sorted(Path(folder).glob("*.json"))):
        raise argparse.ArgumentTypeError(f"{folder} has no .json files")
    traces = []
    for path in paths:
        try:
            traces.append(read_trace(path))
        except (KeyError, TypeError, ValueError) as error:
            raise argparse.ArgumentTypeError(f"{path} is not in WfFormat 1.5: {error!r}") from None
    return traces


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.traces", description=__doc__)
    parser.add_argument("traces", metavar="DIR", type=read_folder)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    options, report = parser.parse_args(), Report()
    compare(options.traces, report, options.seeds)
    report.close()
    sys.exit(bool(report.missed))


if __name__ == "__main__":
    main()
