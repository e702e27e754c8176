"""`make scale`: thousands of simulated workers, doing jobs, on the real services of a local grid."""

import argparse
import asyncio
import itertools
import os
import resource
import signal
import time

import structlog
import uvloop

from idlegrid_model.timing import LONG_GRACE
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.harness import MB, SERVICES, cpu_seconds, fresh_grid, hardware, stay_on_loopback
from tests.benchmarks.report import Report, number
from tests.support.waiting import wait_until_async

JOB_SECONDS = 30
WINDOW_SECONDS = 60
MEASURED = (*SERVICES, "rabbitmq", "mongodb")


async def costs(bench, fleet, application, count):
    """With that many workers busy: jobs a second, and each service's share of a core and its RSS."""
    await fleet.grow_to(count)
    await wait_until_async(lambda: fleet.connected == count, 60, "every worker to connect")
    await asyncio.sleep(JOB_SECONDS)
    processes = bench.processes(*MEASURED)

    async def totals():
        counts = await asyncio.to_thread(lambda: application.counts)
        assert counts["running"] > 0.95 * count, f"of {count} workers, too few are busy: {counts}"
        return {"jobs": counts["succeeded"]} | {name: cpu_seconds(each) for name, each in processes.items()}

    before = await totals()
    await asyncio.sleep(WINDOW_SECONDS)
    rates = {name: (total - before[name]) / WINDOW_SECONDS for name, total in (await totals()).items()}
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


def count_lost(application, started):
    jobs = itertools.islice(application.jobs(), started)
    return sum(attempt.outcome == "lost" for job in jobs for attempt in job.attempts)


async def run(bench, most):
    plan = bench.local.plan()
    fleet = Fleet(plan.url("worker-gateway"), plan.settings.secrets.join_token)
    application = bench.client.submit(["sleep", JOB_SECONDS], array=range(1_000_000))
    few = most // 10
    try:
        (small_rates, small_sizes), (rates, sizes) = [await costs(bench, fleet, application, n) for n in (few, most)]
        print(
            f"| | CPU at {few:,}, % of a core | at {most:,} | RSS at {few:,}, MB | at {most:,} |\n|---|---|---|---|---|"
        )
        for name in MEASURED:
            cells = [small_rates[name] * 100, rates[name] * 100, small_sizes[name], sizes[name]]
            print(f"| {name} | {' | '.join(map(number, cells))} |")
        print(f"\n{number(small_rates['jobs'])} and {number(rates['jobs'])} jobs ended each second.\n")

        report = Report()
        report.row(f"holding {most:,} workers", "sockets that closed", fleet.disconnections, "=", 0)
        for what, small, large in (("CPU", small_rates, rates), ("memory", small_sizes, sizes)):
            name = max(MEASURED, key=lambda name: large[name] / small[name])
            report.row(
                f"{what} for 10 times the workers", f"the steepest is {name}", large[name] / small[name], "<=", 10, "x"
            )
        seconds = await seconds_to_return(fleet, fleet.drop_all)
        report.row("every socket dropped at once", "until all are back", seconds, "<=", 30, "s")
        gateway = bench.processes("worker-gateway")["worker-gateway"]
        report.row("the gateway", "its highest RSS, the drop included", _peak_rss(gateway.pid) / MB, "<", 250, "MB")
        seconds = await seconds_to_return(fleet, lambda: os.kill(gateway.pid, signal.SIGKILL))
        report.row("the gateway killed", "until all are back", seconds, "<=", 30, "s")
        lost = await asyncio.to_thread(count_lost, application, len(fleet.starts))
        report.row("attempts declared lost", f"of {len(fleet.starts):,} jobs", lost, "=", 0)
        report.row("jobs restarted or stopped", "", fleet.starts.total() - len(fleet.starts) + fleet.stopped, "=", 0)
        report.close()
    finally:
        await fleet.close()


def _peak_rss(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def main():
    parser = argparse.ArgumentParser(prog="make scale ARGS=", description=__doc__)
    parser.add_argument("--workers", type=int, default=5000)
    most = parser.parse_args().workers
    stay_on_loopback()
    print(f"{hardware()}; workers of one CPU, and jobs of {JOB_SECONDS} s on average\n")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    with fresh_grid(workers=0) as bench:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        uvloop.run(run(bench, most))


if __name__ == "__main__":
    main()
