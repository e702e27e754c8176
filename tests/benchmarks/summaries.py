"""What the console's queries cost a coordinator, for an application of a million jobs in a real database.

It counts CPU time and documents, so it needs no idle machine.
"""

import argparse
import asyncio
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from idlegrid_coordinator.stewards import steward_for
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.activity import GetActivity
from idlegrid_model.files import Stream
from idlegrid_model.ids import Target, partition_of_user
from idlegrid_model.messages import Demand, Orders, Proposal, Proposals, Reports, WorkerReport
from idlegrid_model.protocol import Assignment, Ended, Progress, Report
from idlegrid_model.requests import GetFailures, GetTimeline, ListJobs, Submit
from idlegrid_model.states import JobState, Outcome, Reason
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_runtime.store import Store
from tests.support.servers import Servers
from tests.support.sim import PLATFORM, USER, A, workflow

NUMBER = partition_of_user(USER.user)


def ended(task, jobs):
    """A third of the jobs fail: 90% for one cause, and the last 10% for another."""
    if task.job % 3:
        return Ended(job=task.job, attempt=task.attempt, ago=0, outcome=Outcome.SUCCEEDED)
    text = f"no such file: 'scan{task.job}.tif'" if task.job < 0.9 * jobs else f"bad row {task.job}"
    cause = {"reason": Reason.EXIT_CODE, "exit_code": 1, "stderr": Stream(len(text), text.encode())}
    return Ended(job=task.job, attempt=task.attempt, ago=0, outcome=Outcome.FAILED, **cause)


async def take_over(tables):
    journal = Journal(tables, NUMBER)
    return journal, steward_for(NUMBER, journal, await journal.take_over())


async def run_application(tables, jobs):
    journal, steward = await take_over(tables)

    async def send(message):
        await steward.prepare([message])
        answer, changes = steward.handle(message), steward.take_changes()
        await journal.commit(changes)
        if journal.is_due_to_fold:
            await journal.fold()
        return answer, [each.message for each in changes.hints + changes.outgoing]

    status, sent = await send(Submit(USER, "key", "", workflow(main={"array": f"1-{jobs}"}), {}))
    shape = next(each.backlogs[0].shape for each in sent if isinstance(each, Demand))
    for number in range(0, jobs, 1000):
        _, sent = await send(Proposals([Proposal(str(number), shape, A, PLATFORM, 1000, 0.0, 1000)]))
        orders = (order for each in sent if isinstance(each, Orders) for _, order in each.orders)
        progress = [
            Progress(assignment=each.id, application=each.application, ended=[ended(task, jobs) for task in each.tasks])
            for each in orders
            if isinstance(each, Assignment)
        ]
        await send(
            Reports([WorkerReport(A, datetime.now(UTC), Report(number=number, partition=NUMBER, progress=progress))])
        )
    return Target(int(status.id))


async def cost(steward, request):
    """The answer, the CPU seconds in all, and the most of those with no turn for the partition's other work."""

    async def ask():
        await steward.prepare([request])
        return msgspec.json.encode(await steward.query(request))

    asking, began, longest = asyncio.create_task(ask()), time.thread_time(), 0.0
    while not asking.done():
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - before)
    return asking.result(), time.thread_time() - began, longest


async def measure(backends, mongo, jobs):
    tables = Tables(Store(backends.mongo_url, backends.database))
    await tables.create_indexes()
    target = await run_application(tables, jobs)
    _, steward = await take_over(tables)
    requests = {
        "the first job, which loads the application": ListJobs(USER, target, 1),
        "the first 100 jobs": ListJobs(USER, target, 100, brief=True),
        "the last 100 jobs": ListJobs(USER, target, 100, offset=jobs - 100, brief=True),
        "the last 100 that failed": ListJobs(USER, target, 100, JobState.FAILED, offset=jobs // 3 - 100, brief=True),
        "a timeline of 2,000": GetTimeline(USER, target, 2000),
        "a timeline of 10,000": GetTimeline(USER, target, 10_000),
        "activity": GetActivity(10, 0),
        "failures": GetFailures(USER, target),
    }
    for name, request in requests.items():
        before = mongo.admin.command("serverStatus")["metrics"]["queryExecutor"]["scannedObjects"]
        answer, total, longest = await cost(steward, request)
        scanned = mongo.admin.command("serverStatus")["metrics"]["queryExecutor"]["scannedObjects"] - before
        print(f"{name}: {total * 1e3:.0f} ms, {longest * 1e3:.0f} at once, {scanned} documents, {len(answer)} bytes")
    for cause in msgspec.json.decode(answer)["causes"]:
        print(f"  {cause['count']:,} {cause['stderr']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    jobs = parser.parse_args().jobs
    collect_less_often()
    with tempfile.TemporaryDirectory() as folder, Servers(Path(folder)).running() as servers, servers.backends() as own:
        asyncio.run(measure(own, servers.mongo, jobs))


if __name__ == "__main__":
    main()
