"""What a job costs in a large workflow, beside one a tenth the size: `idlegrid run`, from the file to its results.

`python -m tests.benchmarks.workflows SHAPE JOBS` runs one shape at another size.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.common import SLOTS, timed
from tests.benchmarks.harness import SERVERS, cpu_seconds, fresh_grid, stay_on_loopback
from tests.benchmarks.report import Report, listed
from tests.support.grid import IDLEGRID

JOBS = 100_000
JOBS_WITH_FILES = 10_000
_JOBS_PER_STEP = 10
_WARM_UP = 100


def wide(jobs, first):
    """Returns the workflow's steps, and the numbers that it must print or leave in its outputs."""
    steps = [f"part: {{array: {first}-{first + jobs - 2}, run: [echo, '{{index}}']}}"]
    return [*steps, f"merge: {{needs: part, run: [echo, {first + jobs - 1}]}}"], range(first, first + jobs)


def long(jobs, first):
    steps = []
    for at, start in enumerate(range(first, first + jobs, _JOBS_PER_STEP)):
        needs = f"needs: s{at - 1}, " if at else ""
        steps.append(f"s{at}: {{{needs}array: {start}-{start + _JOBS_PER_STEP - 1}, run: [echo, '{{index}}']}}")
    return steps, range(first, first + jobs)


def wide_with_files(jobs, first):
    """No two jobs write the same bytes."""
    steps = [
        f"part: {{array: {first}-{first + jobs - 1}, shell: 'echo {{index}} > {{index}}.n', outputs: '{{index}}.n'}}",
        "merge: {needs: part, shell: 'find . -name \"*.n\" -exec cat {} + > all.out', outputs: all.out}",
    ]
    return steps, range(first, first + jobs)


def long_with_files(jobs, first):
    """Each step's jobs get all the files of the step before, and add to the number in one of them."""
    sweep = f"array: 0-{_JOBS_PER_STEP - 1}, outputs: '*-{{index}}.out'"
    steps = [f"s0: {{{sweep}, shell: 'echo $(({first} + {{index}})) > 0-{{index}}.out'}}"]
    script = f"read n < *-{{index}}.out; echo $((n + {_JOBS_PER_STEP})) > $STEP-{{index}}.out"
    for at in range(1, jobs // _JOBS_PER_STEP):
        steps.append(f"s{at}: {{needs: s{at - 1}, {sweep}, env: {{STEP: {at}}}, shell: '{script}'}}")
    return steps, range(first + jobs - _JOBS_PER_STEP, first + jobs)


_TITLES = {
    wide: "one fan-in",
    long: f"a chain of steps of {_JOBS_PER_STEP}",
    wide_with_files: "one fan-in, with files",
    long_with_files: f"a chain of steps of {_JOBS_PER_STEP}, with files",
}


def fan_in(bench, report, runs):
    _compare(bench, report, runs, JOBS, wide)
    _compare(bench, report, runs, JOBS_WITH_FILES, wide_with_files)


def many_steps(bench, report, runs):
    _compare(bench, report, runs, JOBS, long)
    _compare(bench, report, runs, JOBS_WITH_FILES, long_with_files)


def _compare(bench, report, runs, jobs, shape):
    processes, first = bench.processes(*SERVERS, "worker"), 0

    def cost(size):
        """Seconds for each job: by the clock, and of each process's CPU."""
        nonlocal first
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        seconds = _run(bench, *shape(size, first))
        first += size
        return seconds / size, {name: (cpu_seconds(each) - before[name]) / size for name, each in processes.items()}

    cost(_WARM_UP)
    costs = {size: [cost(size) for _ in range(runs)] for size in (jobs // 10, jobs)}
    seconds = {f"of {size:,}:": statistics.median(each for each, _ in taken) for size, taken in costs.items()}
    small, large = seconds.values()
    report.row(f"{jobs:,} jobs as {_TITLES[shape]}", listed(seconds, "ms a job", 1000), large / small, "<=", 2, "x")
    for size, taken in costs.items():
        print(f"CPU for each of {size:,} jobs: {listed(taken[0][1], 'ms', 1000)}", file=sys.stderr)


def _run(bench, steps, expected):
    with tempfile.TemporaryDirectory(dir=bench.folder) as name:
        folder = Path(name)
        (folder / "workflow.yaml").write_text("\n  ".join(["steps:", *steps]))
        environment = os.environ | {"IDLEGRID_HOME": str(bench.folder / "home")}
        for variable in ("IDLEGRID_URL", "IDLEGRID_TOKEN"):
            environment.pop(variable, None)
        command = [IDLEGRID, "run", "workflow.yaml"]
        with (folder / "printed.out").open("wb") as printed:
            options = {"stdout": printed, "stderr": subprocess.PIPE, "check": True}
            seconds = timed(lambda: subprocess.run(command, cwd=folder, env=environment, **options))
        numbers = sorted(int(line) for path in folder.glob("*.out") for line in path.read_text().split())
    assert numbers == list(expected), "the outputs are wrong"
    return seconds


if __name__ == "__main__":
    stay_on_loopback()
    table = Report()
    with fresh_grid(1, SLOTS) as grid:
        _compare(grid, table, 1, int(sys.argv[2]), {shape.__name__: shape for shape in _TITLES}[sys.argv[1]])
    table.close()
