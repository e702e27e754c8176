"""Jobs that reuse a result, beside the same jobs when they run."""

import secrets
import statistics
import time

from tests.benchmarks.report import listed

_JOBS = 10_000
_REPEATS = 10


def cache(bench, report, runs):
    bench.client.submit(["true"], array=range(100)).wait()
    _compare(report, f"{_JOBS:,} jobs of `true`", runs, lambda **keys: _rate(bench, ["true"], _JOBS, **keys))
    command = ["sh", "-c", "echo $SALT {index} > out"]
    measure = f"{_JOBS // 5:,} jobs with an output each"
    _compare(report, measure, runs, lambda **keys: _rate(bench, command, _JOBS // 5, outputs=["out"], **keys))


def _compare(report, measure, runs, rate):
    rates = {"without cache": [], "missing": [], "reused": [], f"reused for the {_REPEATS}th time": []}
    for _ in range(runs):
        plain, cached = ({"env": {"SALT": secrets.token_hex(8)}, "cache": each} for each in (False, True))
        measured = [rate(**plain), rate(**cached), *(rate(reused=True, **cached) for _ in range(_REPEATS))]
        for figures, figure in zip(rates.values(), [*measured[:3], measured[-1]], strict=True):
            figures.append(figure)
    medians = {name: statistics.median(figures) for name, figures in rates.items()}
    ratio = medians["reused"] / medians["without cache"]
    report.row(measure, listed(medians, "jobs/s"), ratio, ">=", 2, "x as fast when reused")


def _rate(bench, command, jobs, reused=False, **keys):
    began = time.perf_counter()
    status = bench.client.submit(command, array=range(jobs), **keys).wait().status()
    assert (status.state, status.reused) == ("succeeded", jobs * reused)
    return jobs / (time.perf_counter() - began)
