"""A user who keeps submitting small sweeps, whose jobs each note their start and make one output."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from idlegrid import Grid
from idlegrid_model.errors import UnavailableError
from tests.support.waiting import wait_until

_JOBS = 3


class Load:
    def __init__(self, grid, folder):
        self.acknowledged = {}
        """Each sweep's number, by its application's id."""
        self.refusals = []
        self._grid = grid
        self._folder = folder / "load"
        self._folder.mkdir()
        self._stop = threading.Event()

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(1) as pool:
            self._user = pool.submit(self._keep_submitting)
            try:
                self.flows()
                yield self
                self.flows()
            finally:
                self._stop.set()
            self._user.result()

    def flows(self, timeout=90):
        """Waits until a sweep that is submitted from now on has ended."""
        target = len(self.acknowledged) + 2
        wait_until(lambda: len(self.acknowledged) >= target or (self._user.done() and self._user.result()), timeout)

    def check_results(self, grid, ids):
        with Grid(grid.url, grid.token) as client:
            for id in ids:
                application, number = client.application(id).wait(timeout=120), self.acknowledged[id]
                assert application.counts == {"succeeded": _JOBS}
                outputs = application.fetch(self._folder / grid.home.name / id)
                assert sorted(path.read_text() for path in outputs) == [f"{number} {n}\n" for n in range(_JOBS)]

    def check_each_job_ran_once(self):
        self.check_results(self._grid, self.acknowledged)
        starts = Counter((self._folder / "ledger").read_text().splitlines())
        assert [job for job, count in starts.items() if count > 1] == []
        assert len(starts) >= _JOBS * len(self.acknowledged)

    def _keep_submitting(self):
        with Grid(self._grid.url, self._grid.token) as client:
            for number in itertools.takewhile(lambda _: not self._stop.wait(0.2), itertools.count()):
                script = f"echo {number} {{index}} | tee -a {self._folder}/ledger > out{{index}}"
                try:
                    application = client.submit(shell=script, array=range(_JOBS), outputs=["out{index}"])
                except UnavailableError as error:
                    self.refusals.append(error)
                else:
                    self.acknowledged[application.id] = number
                    application.wait(timeout=120)
