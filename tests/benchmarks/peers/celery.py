"""Celery on RabbitMQ, with results in MongoDB: two prefork processes, late acknowledgements, no publisher confirms."""

import contextlib
import os
import subprocess
import sys
import threading

from celery import Celery, chain

from tests.benchmarks.common import SLOTS, System, serve

app = Celery(broker=os.environ["BENCH_AMQP_URL"], backend=os.environ["BENCH_MONGO_URL"])
app.conf.update(task_acks_late=True, broker_pool_limit=16, worker_enable_remote_control=False)


@app.task(name="run_process")
def run_process(command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()


class CeleryPeer(System):
    def submit(self, command, count):
        with app.producer_or_acquire() as producer:
            return [run_process.apply_async([command], producer=producer) for _ in range(count)]

    def submit_chain(self, command, length):
        results = [chain(run_process.si(command) for _ in range(length)).apply_async()]
        while results[-1].parent:
            results.append(results[-1].parent)
        return results[::-1]

    def collect(self, handle):
        # By default it polls every half second, which would hide its speed. Only a lone job is polled for hard, since
        # otherwise the polling would take the CPUs that its workers need.
        interval = 0.001 if len(handle) == 1 and threading.current_thread() is threading.main_thread() else 0.02
        for result in handle:
            result.parent = None
        return [result.get(interval=interval).encode() for result in handle]


@contextlib.contextmanager
def started():
    options = ["--concurrency", str(SLOTS), "--without-gossip", "--without-mingle", "--without-heartbeat"]
    command = [sys.executable, "-m", "celery", "--quiet", "--app", __spec__.name, "worker", *options]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as worker:
        try:
            yield CeleryPeer()
        finally:
            worker.terminate()


if __name__ == "__main__":
    serve(started())
