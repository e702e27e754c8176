"""Each user's totals of time and jobs, and sampling them into the chronicle on the tick.

A user's total is what their ended attempts took, and how long the others have run so far. The latter is an estimate,
so a total may fall. Then nothing is added to the chronicle until it has caught up.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from idlegrid_coordinator.core.accounts import chronicle
from idlegrid_coordinator.core.accounts.chronicle import Bucket, Sample
from idlegrid_coordinator.core.accounts.meters import Mark, Meter
from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.pending import Pending
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.activity import GetActivity, PartitionActivity, Work
from idlegrid_model.states import Outcome
from idlegrid_model.timing import LONG_GRACE

_METER, _MARK = "meter/", "meter-mark/"
RECORD_PREFIXES = (_METER, _MARK, chronicle.RECORD_PREFIX)

_NEGLIGIBLE_SECONDS = 1e-3


def count_time(partition: Partition, step: StepRun, seconds: float) -> None:
    owner = step.application.owner
    partition.pending.meters[owner] = None
    work = partition.meters.users[owner].ended
    work.seconds += seconds
    work.cpu_seconds += seconds * step.job_cpus


def count_result(partition: Partition, step: StepRun, past: PastAttempt) -> None:
    """After its time."""
    work = partition.meters.users[step.application.owner].ended
    if past.accepted and past.attempt.outcome is Outcome.SUCCEEDED:
        work.succeeded += 1
    elif past.accepted or past.is_final:
        work.failed += 1


def on_load(partition: Partition) -> None:
    """What went on while the partition had no owner is spread over that time."""
    meters = partition.meters
    starts = (
        started.timestamp() for assignment in partition.open_assignments() for started in assignment.started.values()
    )
    meters.last_seen_running = min([meters.loaded, *([meters.mark.time] if meters.mark.was_busy else starts)])
    meters.begin_sample(meters.last_seen_running)


def on_tick(partition: Partition) -> None:
    if _awaits_workers(partition):
        return
    meters, now = partition.meters, partition.now.wall.timestamp()
    sample, is_busy = _sample(partition), bool(meters.queued or partition.sessions)
    meters.begin_sample(now)
    for name, work in sample.whole.users.items():
        meters.users[name].sampled.add(work)
        partition.pending.meters[name] = None
    if has_news := bool(sample.whole.users or sample.whole.waiting):
        partition.pending.records += meters.chronicle.add(sample, partition.number)
    if has_news or is_busy != meters.mark.was_busy:
        meters.mark = Mark(now, is_busy)
        partition.pending.records.append(Record(f"{_MARK}{partition.number}", encoded(meters.mark), live=True))


def activity(partition: Partition, request: GetActivity) -> PartitionActivity:
    """Up to this moment."""
    meters, sample = partition.meters, _sample(partition)
    unsampled = sample.spread(request.interval)
    work: defaultdict[int, Work] = defaultdict(Work)
    users: defaultdict[str, Work] = defaultdict(Work)
    waiting: defaultdict[int, float] = defaultdict(float)
    for number, bucket in (*meters.chronicle.since(request.interval, request.first), *unsampled):
        if number >= request.first:
            waiting[number] += bucket.waiting
            for name, own in bucket.users.items():
                work[number].add(own)
                users[name].add(own)
    totals = (*(meter.sampled for meter in meters.users.values()), *sample.whole.users.values())
    running = [(assignment.step, _running(assignment)) for assignment in partition.open_assignments()]
    return PartitionActivity(
        work=work,
        waiting=waiting,
        users=users,
        total_cpu_seconds=sum(each.cpu_seconds for each in totals),
        queued=meters.queued,
        running=sum(count for _, count in running),
        cpus=sum(count * step.job_cpus for step, count in running),
    )


def changed_records(partition: Partition, pending: Pending) -> Iterator[Record]:
    return (Record(f"{_METER}{name}", encoded(partition.meters.users[name]), live=True) for name in pending.meters)


def restore(partition: Partition, record: Record) -> None:
    if record.key.startswith(_METER):
        partition.meters.users[record.key.removeprefix(_METER)] = msgspec.json.decode(record.body, type=Meter)
    elif record.key.startswith(_MARK):
        partition.meters.mark = msgspec.json.decode(record.body, type=Mark)
    else:
        partition.meters.chronicle.restore(record)


def _sample(partition: Partition) -> Sample:
    """All that is not yet in the chronicle."""
    meters, now = partition.meters, partition.now.wall.timestamp()
    totals = defaultdict(Work, {name: msgspec.structs.replace(meter.ended) for name, meter in meters.users.items()})
    for assignment in partition.open_assignments():
        seconds = sum(seconds_so_far(partition, assignment, job) for job in assignment.started)
        totals[assignment.step.application.owner].add(Work(seconds, seconds * assignment.step.job_cpus))
    news = {name: _beyond(total, meters.users[name].sampled) for name, total in totals.items()}
    users = {name: work for name, work in news.items() if work != Work()}
    start = min(meters.sampled_until, now - _NEGLIGIBLE_SECONDS)
    return Sample(start, now, Bucket(meters.waiting(now), users))


def _beyond(total: Work, sampled: Work) -> Work:
    more = (total.seconds - sampled.seconds, total.cpu_seconds - sampled.cpu_seconds)
    seconds, cpu_seconds = (each if each > _NEGLIGIBLE_SECONDS else 0.0 for each in more)
    return Work(seconds, cpu_seconds, total.succeeded - sampled.succeeded, total.failed - sampled.failed)


def seconds_so_far(partition: Partition, assignment: OpenAssignment, job: int) -> float:
    started, until = assignment.started[job], partition.now.wall
    if _is_unconfirmed(partition, assignment, started):
        # Its worker may have been off for as long as the grid was.
        until = datetime.fromtimestamp(partition.meters.last_seen_running, UTC)
    seconds = (until - started).total_seconds()
    if standing := standings.of(assignment.step, job, assignment.attempts[job]):
        seconds -= standing.seconds_suspended(until)
    return max(0.0, seconds)


def _is_unconfirmed(partition: Partition, assignment: OpenAssignment, started: datetime) -> bool:
    """It began before the partition was loaded, and its worker has not been announced since."""
    session = partition.sessions[assignment.to.session]
    return session.inventory_version < 0 and started.timestamp() < partition.meters.loaded


def _awaits_workers(partition: Partition) -> bool:
    """Only they can say what ran while the partition had no owner, and that belongs in the same sample as that time."""
    return partition.now.monotonic - partition.loaded_at < LONG_GRACE and any(
        _is_unconfirmed(partition, each, started)
        for each in partition.open_assignments()
        for started in each.started.values()
    )


def _running(assignment: OpenAssignment) -> int:
    step, attempts = assignment.step, assignment.attempts
    return sum(standings.phase_of(step, job, attempts[job]) is Phase.RUNNING for job in assignment.started)
