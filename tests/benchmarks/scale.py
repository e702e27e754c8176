"""`make scale`: thousands of simulated workers, doing jobs, on the real services of a local grid."""

import argparse
import asyncio
import json
import os
import resource
import signal
import time
from collections import Counter

import pymongo
import structlog
import uvloop

from idlegrid_model.timing import LONG_GRACE
from idlegrid_runtime.garbage import collect_less_often
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.harness import MB, SERVERS, cpu_seconds, fresh_grid, hardware, stay_on_loopback
from tests.benchmarks.report import Report, number
from tests.support.waiting import wait_until_async

JOB_SECONDS = 30
WINDOW_SECONDS = 60

# Growth below these, in shares of a core and MB, is noise, and no base for a ratio.
LEAST_CPU = 0.005
LEAST_MEMORY = 2


async def costs(bench, fleet, application, count):
    """With that many workers busy: jobs a second, and each service's share of a core and its RSS."""
    await fleet.grow_to(count)
    await wait_until_async(lambda: fleet.connected == count, 60, "every worker to connect")
    window = WINDOW_SECONDS if count else WINDOW_SECONDS / 3
    await asyncio.sleep(window / 2)
    processes = bench.processes(*SERVERS)

    async def totals():
        counts = await asyncio.to_thread(lambda: application.counts)
        assert counts.get("running", 0) >= 0.95 * count, f"of {count} workers, too few are busy: {counts}"
        return {"jobs": counts.get("succeeded", 0)} | {name: cpu_seconds(each) for name, each in processes.items()}

    before = await totals()
    await asyncio.sleep(window)
    rates = {name: (total - before[name]) / window for name, total in (await totals()).items()}
    return rates, {name: each.memory_info().rss / MB for name, each in processes.items()}


async def seconds_to_return(fleet, blow):
    count, disconnections, started = len(fleet.workers), fleet.disconnections, time.monotonic()
    blow()
    while fleet.disconnections < disconnections + count or fleet.connected < count:
        assert time.monotonic() - started < 300, f"only {fleet.connected} workers came back"
        await asyncio.sleep(0.1)
    seconds = time.monotonic() - started
    # Whatever notices the blow set off have had their effect by then, even after a second round.
    await asyncio.sleep(2 * LONG_GRACE + 5)
    return seconds


def count_lost(bench):
    """From the stored history: a job's own listing forgets a loss once the attempt has been adopted again."""
    next(bench.client.applications())
    plan = bench.local.plan()
    with pymongo.MongoClient(plan.mongodb().url()) as mongo:
        bodies = [chunk["body"] for chunk in mongo[f"{plan.settings.database_prefix()}_coordinator"].history.find()]
    outcomes = Counter(past["attempt"]["outcome"] for body in bodies for past in json.loads(body))
    return outcomes["lost"], outcomes.total()


def print_costs(counts, rates, sizes):
    at = [f"{count:,}" for count in counts]
    print(f"| Workers | % of a core at {' | '.join(at)} | RSS in MB at {' | '.join(at)} |\n|{'---|' * 7}")
    for name in SERVERS:
        cells = [each[name] * 100 for each in rates] + [each[name] for each in sizes]
        print(f"| {name} | {' | '.join(map(number, cells))} |")
    print(f"\nJobs ended each second: {', '.join(number(each['jobs']) for each in rates)}.\n")


def report_growth(report, what, figures, least):
    """Over what each service takes with no workers, which would otherwise hide it."""
    none, few, most = figures
    growth = {name: (most[name] - none[name]) / max(few[name] - none[name], least) for name in SERVERS}
    steepest = max(growth, key=growth.get)
    report.row(
        f"added {what}, for 10 times the workers", f"the steepest is {steepest}", growth[steepest], "<=", 10, "x"
    )


async def run(bench, most):
    plan = bench.local.plan()
    fleet = Fleet(plan.url("worker-gateway"), plan.settings.secrets.join_token)
    application = bench.client.submit(["sleep", JOB_SECONDS], array=range(1_000_000))
    counts = (0, most // 10, most)
    try:
        rates, sizes = zip(*[await costs(bench, fleet, application, count) for count in counts], strict=True)
        print_costs(counts, rates, sizes)
        report = Report()
        report.row(f"holding {most:,} workers", "sockets that closed", fleet.disconnections, "=", 0)
        report_growth(report, "CPU", rates, LEAST_CPU)
        report_growth(report, "memory", sizes, LEAST_MEMORY)
        seconds = await seconds_to_return(fleet, fleet.drop_all)
        report.row("every socket dropped at once", "until all are back", seconds, "<=", 30, "s")
        gateway = bench.processes("worker-gateway")["worker-gateway"]
        report.row("the gateway", "its highest RSS, the drop included", _peak_rss(gateway.pid) / MB, "<", 250, "MB")
        seconds = await seconds_to_return(fleet, lambda: os.kill(gateway.pid, signal.SIGKILL))
        report.row("the gateway killed", "until all are back", seconds, "<=", 30, "s")
        lost, ended = await asyncio.to_thread(count_lost, bench)
        report.row("attempts declared lost", f"of {ended:,} that ended", lost, "=", 0)
        report.row("jobs restarted or stopped", "", fleet.starts.total() - len(fleet.starts) + fleet.stopped, "=", 0)
        report.close()
    finally:
        await fleet.close()


def _peak_rss(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def main():
    parser = argparse.ArgumentParser(prog="make scale", description=__doc__)
    parser.add_argument("--workers", type=int, default=5000)
    most = parser.parse_args().workers
    stay_on_loopback()
    # As a worker does. With thousands in one heap, collecting would otherwise take most of this process's time.
    collect_less_often()
    print(f"{hardware()}; workers of one CPU, and jobs of {JOB_SECONDS} s on average\n")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    with fresh_grid(workers=0) as bench:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        uvloop.run(run(bench, most))


if __name__ == "__main__":
    main()
