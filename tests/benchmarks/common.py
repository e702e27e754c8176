"""The measures that every system is put through, in the same way. Peers import this, so it needs only Python."""

import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SLOTS = 2
TRUE = ["true"]


class System:
    """Runs real processes, and gives back their standard output."""

    def submit(self, command, count):
        """Returns as soon as the system has accepted `count` runs of the command, with a handle for `collect`."""
        raise NotImplementedError

    def submit_chain(self, command, length):
        """The same, with each run waiting for the one before."""
        raise NotImplementedError

    def collect(self, handle):
        """Waits, and returns each run's standard output. Raises if one failed."""
        raise NotImplementedError

    def map(self, function, items):
        """The results of a Python function, in order."""
        raise NotImplementedError

    def submit_each(self, function, items):
        """The same, from a future for each."""
        raise NotImplementedError


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def run(system, command, count, expected=b"", chained=False):
    outputs = system.collect((system.submit_chain if chained else system.submit)(command, count))
    assert outputs == [expected] * count, f"{len(outputs)} outputs, the first being {outputs[:1]}"


def warm_up(system):
    run(system, ["echo", "warm"], 20, expected=b"warm\n")


def throughput(system, count=20_000):
    """Jobs a second, from submit until all stdout has been read."""
    return count / timed(lambda: run(system, TRUE, count))


def separate(system, count=2000, threads=16):
    """Jobs a second. Each thread submits its share one by one, and then reads each one's stdout."""

    def share(_):
        handles = [system.submit(TRUE, 1) for _ in range(count // threads)]
        assert all(system.collect(handle) == [b""] for handle in handles)

    with ThreadPoolExecutor(threads) as pool:
        return count / timed(lambda: list(pool.map(share, range(threads))))


def latency(system, count=100):
    """Seconds, the median."""
    return statistics.median(timed(lambda: run(system, TRUE, 1)) for _ in range(count))


def chain(system, length=200):
    """Seconds a hop."""
    return timed(lambda: run(system, TRUE, length, chained=True)) / length


def accept(system, count=100_000):
    """Seconds. The jobs are left behind, so this comes last."""
    return timed(lambda: system.submit(["sleep", "1"], count))


def _calls(through, count):
    def small_calls():
        assert through(lambda number: number + 1, range(count)) == list(range(1, count + 1))

    return timed(small_calls)


def mapped_calls(system, count=10_000):
    """Seconds."""
    return _calls(system.map, count)


def submitted_calls(system, count=10_000):
    """Seconds."""
    return _calls(system.submit_each, count)


def lone_call(system, count=30):
    """Seconds, the median."""
    return statistics.median(_calls(system.submit_each, 1) for _ in range(count))


MEASURES = {
    measure.__name__: measure
    for measure in (throughput, separate, latency, chain, accept, mapped_calls, submitted_calls, lone_call)
}


def serve(started):
    """A peer's process: it makes each measure that is named on its standard input, and answers with the figure."""
    answers = os.fdopen(os.dup(1), "w")
    # Whatever the system itself prints goes to the log.
    os.dup2(2, 1)
    with started as system:
        warm_up(system)
        for name in sys.stdin:
            print(json.dumps(MEASURES[name.strip()](system)), file=answers, flush=True)
