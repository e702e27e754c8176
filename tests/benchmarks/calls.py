"""Python functions through `grid.executor()`, and through Dask. They take turns."""

import statistics
from collections import defaultdict

from tests.benchmarks import common
from tests.benchmarks.comparison import peer
from tests.benchmarks.report import listed

_TURNS = 3

_TITLES = {"mapped_calls": "10,000 small calls by `map`", "submitted_calls": "10,000 small calls by `submit`"}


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
            for name in (*_TITLES, "lone_call"):
                figures[name]["idlegrid"].append(common.MEASURES[name](ours))
                figures[name]["Dask"].append(measure(name))
    medians = {name: {system: statistics.median(all) for system, all in each.items()} for name, each in figures.items()}
    lone = f"; one call: {listed(medians['lone_call'], 'ms', 1000)}"
    for name, title in _TITLES.items():
        shown = listed(medians[name], "s") + lone * (name == "submitted_calls")
        report.row(title, shown, medians[name]["idlegrid"] / medians[name]["Dask"], "<=", 1, "x Dask")
