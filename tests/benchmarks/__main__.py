"""`make bench`: idlegrid's speed on a local grid with two slots, as ratios to what the same run measures beside it."""

import argparse
import contextlib
import os

from tests.benchmarks import alone, caching, calls, matchmaking, planning, predicting, traces, workflows
from tests.benchmarks.common import SLOTS
from tests.benchmarks.comparison import compare, sandboxed
from tests.benchmarks.harness import fresh_grid, hardware, stay_on_loopback
from tests.benchmarks.report import Report

# A number of workers, which share the slots, and the parts that run on one such grid.
GROUPS = [
    (1, [compare, alone.sleeps, alone.blast, alone.idle_worker, alone.start_up]),
    (1, [alone.large_files]),
    (1, [sandboxed]),
    (1, [calls.executor]),
    (2, [alone.shared_input]),
    (1, [alone.depth]),
    (1, [caching.cache]),
    (1, [workflows.fan_in]),
    (1, [workflows.many_steps]),
    (1, [predicting.time_left]),
    (4, [matchmaking.affinity]),
    (0, [matchmaking.matchmaking, planning.planner, predicting.predictor]),
]


def main():
    names = [part.__name__ for _, group in GROUPS for part in group] + ["traces"]
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--runs", type=int, default=1, help="how many runs each figure is the median of")
    parser.add_argument("--traces", metavar="DIR", type=traces.read_folder, help="WfFormat files, for the part traces")
    options = parser.parse_args()
    # Every system is measured as it is normally installed, with its modules compiled.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    stay_on_loopback()
    print(f"{hardware()}; medians of {options.runs}\n")
    report = Report()
    report.skipped += [name for name in names if name not in options.only]
    for workers, group in GROUPS:
        if parts := [part for part in group if part.__name__ in options.only]:
            with fresh_grid(workers, max(1, SLOTS // workers)) if workers else contextlib.nullcontext() as bench:
                for part in parts:
                    part(bench, report, options.runs)
    if "traces" in options.only and options.traces:
        traces.compare(options.traces, report, traces.SEEDS)
    elif "traces" in options.only:
        report.skipped.append("traces, which needs --traces DIR")
    report.close()


if __name__ == "__main__":
    main()
