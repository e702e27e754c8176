"""Dask: a scheduler, and two worker processes of one thread each."""

import contextlib
import subprocess

from distributed import Client, LocalCluster

from tests.benchmarks.common import SLOTS, System, serve


def run_process(_, command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


class Dask(System):
    def __init__(self, client):
        self._client = client

    def submit(self, command, count):
        futures = self._client.map(run_process, range(count), command=command, pure=False)
        if count > 1:
            # `map` returns before the scheduler has the tasks, and this only once it has.
            self._client.run_on_scheduler(_has_task, futures[-1].key)
        return futures

    def submit_chain(self, command, length):
        futures = [None]
        for _ in range(length):
            futures.append(self._client.submit(run_process, futures[-1], command, pure=False))
        return futures[1:]

    def collect(self, handle):
        return self._client.gather(handle)

    def map(self, function, items):
        return self._client.gather(self._client.map(function, items, pure=False))

    def submit_each(self, function, items):
        return self._client.gather([self._client.submit(function, item, pure=False) for item in items])


async def _has_task(key, dask_scheduler):
    import asyncio

    while key not in dask_scheduler.tasks:
        await asyncio.sleep(0.001)


@contextlib.contextmanager
def started():
    options = {"n_workers": SLOTS, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield Dask(client)


if __name__ == "__main__":
    serve(started())
