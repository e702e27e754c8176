"""HyperQueue, through its wheel's cluster API. Each task's stdout is a file."""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

from tests.benchmarks.common import SLOTS, System, serve


class HyperQueue(System):
    def __init__(self, client, folder):
        self._client = client
        self._folders = (folder / str(number) for number in itertools.count())

    def submit(self, command, count, chained=False):
        folder = next(self._folders)
        folder.mkdir()
        job, before = Job(default_workdir=folder), []
        for _ in range(count):
            task = job.program(command, stderr=None, deps=before)
            before = [task] if chained else []
        return self._client.submit(job).id, folder, count

    def submit_chain(self, command, length):
        return self.submit(command, length, chained=True)

    def collect(self, handle):
        id, folder, count = handle
        while (status := self._status(id)) and not status["completed"]:
            time.sleep(0.001 if count == 1 else 0.02)
        assert status is None or status["finished"] == count
        return [(folder / f"{task}.stdout").read_bytes() for task in range(count)]

    def _status(self, id):
        """Its own wait sleeps for a second between polls, so each is broken off after the first."""

        def interrupt(jobs):
            raise StopIteration(jobs[id])

        try:
            assert not self._client.connection.wait_for_jobs([id], interrupt)
        except StopIteration as polled:
            return polled.value
        return None


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory() as name, LocalCluster(name, WorkerConfig(cores=SLOTS)) as cluster:
        yield HyperQueue(cluster.client(), Path(name))


if __name__ == "__main__":
    serve(started())
