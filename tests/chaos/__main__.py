"""`python -m tests.chaos`, or `make chaos ARGS=...`."""

import logging
import os
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from tests.chaos.run import Run
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.schedule import ACTIONS, WEIGHTS
from tests.chaos.workload import SMALLEST

_PROBLEMS_SHOWN = 20


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=10, show_default=True, help="How many seeds to run.")
@click.option("--first", type=int, default=1, show_default=True, help="The first seed.")
@click.option("--jobs", type=click.IntRange(SMALLEST), default=5000, show_default=True, help="Jobs for each seed.")
@click.option("--faults", type=click.IntRange(0), default=50, show_default=True, help="Faults for each seed.")
@click.option("--parallel", type=click.IntRange(1), default=1, show_default=True, help="Seeds to run side by side.")
@click.option("--scenarios/--no-scenarios", default=True, help="Try features together too, and over TLS.")
def main(seeds, first, jobs, faults, parallel, scenarios):
    """Run jobs on local grids while killing and freezing their processes, and check every result."""
    runs, interruptions = [], []

    def interrupt(number, frame):
        interruptions.append(number)
        for run in runs:
            run.stopping.set()

    def perform(seed):
        if interruptions:
            return False
        folder = Path(tempfile.mkdtemp(prefix=f"idlegrid-chaos-{seed}-"))
        runs.append(run := Run(folder, seed, jobs, faults, SCENARIOS if scenarios else ()))
        outcome = run.perform()
        kept = f"  its logs, with faults.log, are in {folder}/home/local/logs\n" if outcome.problems else ""
        print(describe(outcome) + kept, flush=True)
        if not outcome.problems:
            shutil.rmtree(folder)
        return not outcome.problems

    # The client would repeat its advice for each application of a scenario.
    logging.getLogger("idlegrid").setLevel(logging.ERROR)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, interrupt)
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(parallel) as threads:
        # The client keeps a receipt of each DAG file there.
        os.environ["IDLEGRID_HOME"] = home
        passed = sum(threads.map(perform, range(first, first + seeds)))
    print(f"{passed} of {seeds} seeds passed")
    sys.exit(0 if passed == seeds else 1)


def describe(outcome):
    charged = outcome.charged and "{attempts} started attempts, {cpu_seconds:.1f} CPU s, cost {cost:.4f}".format(
        **outcome.charged
    )
    kinds = dict.fromkeys([*WEIGHTS, *sorted(kind for kind, _ in outcome.faults)])
    lines = [
        f"seed {outcome.seed} {'FAILED' if outcome.problems else 'passed'} in {outcome.seconds:.0f} s: "
        f"{outcome.jobs} jobs, {outcome.started_under_faults} begun by the last of {outcome.faults.total()} faults",
        f"  {'':16}" + "".join(f"{action:>13}" for action in ACTIONS),
        *(f"  {kind:16}" + "".join(f"{outcome.faults[kind, action]:13}" for action in ACTIONS) for kind in kinds),
        f"  attempts: {_counted(outcome.attempts) or 'not read'}",
        f"  ledger: {charged or 'not read'}",
        f"  reruns: {outcome.reruns}; held and released: {outcome.released}; "
        f"requests repeated: {outcome.repeated_requests}",
        *(f"  {name}: {_counted(tally)}" for name, tally in outcome.exercised.items()),
        *(f"  WRONG: {problem}" for problem in outcome.problems[:_PROBLEMS_SHOWN]),
    ]
    if len(outcome.problems) > _PROBLEMS_SHOWN:
        lines.append(f"  and {len(outcome.problems) - _PROBLEMS_SHOWN} more")
    return "".join(f"{line}\n" for line in lines)


def _counted(counter):
    return ", ".join(f"{count} {name}" for name, count in counter.most_common())


if __name__ == "__main__":
    main()
