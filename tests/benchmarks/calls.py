"""Python functions through `grid.executor()`, and through Dask. They take turns."""

import statistics
from collections import defaultdict

from tests.benchmarks import common
from tests.benchmarks.comparison import peer
from tests.benchmarks.report import listed

_TURNS = 3

# For each measure: its title, its unit with that unit's scale, and the most that it may take beside Dask.
_ROWS = {
    "mapped_calls": ("10,000 small calls by `map`", "s", 1, 1),
    "submitted_calls": ("10,000 small calls by `submit`", "s", 1, 1),
    "lone_call": ("one call", "ms", 1000, 10),
}


class Executor(common.System):
    """A new one each time, which knows nothing of how long calls take. Its shutdown is measured too."""

    def __init__(self, client):
        self._client = client

    def map(self, function, items):
        with self._client.executor() as pool:
            return list(pool.map(function, items))

    def submit_each(self, function, items):
        with self._client.executor() as pool:
            return [future.result() for future in [pool.submit(function, item) for item in items]]


def executor(bench, report, runs):
    ours, figures = Executor(bench.client), defaultdict(lambda: defaultdict(list))
    common.lone_call(ours, 3)
    with peer("Dask", bench.folder) as measure:
        for _ in range(runs * _TURNS):
            for name in _ROWS:
                figures[name]["Dask"].append(measure(name))
                figures[name]["idlegrid"].append(common.MEASURES[name](ours))
    for name, (title, unit, scale, most) in _ROWS.items():
        medians = {system: statistics.median(figures[name][system]) for system in ("idlegrid", "Dask")}
        report.row(title, listed(medians, unit, scale), medians["idlegrid"] / medians["Dask"], "<=", most, "x Dask")
