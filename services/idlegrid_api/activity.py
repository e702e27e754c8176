"""The partitions' parts of the grid's activity, put together."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from idlegrid_model.activity import PartitionActivity, Work
from idlegrid_model.figures import Activity, ActivityPoint, UserActivity
from idlegrid_model.tokens import Caller

# An average over less would be mostly the differences between clocks.
_SHORTEST_POINT = 1.0


@dataclass(frozen=True)
class Period:
    """So many whole intervals, and the present one."""

    interval: int
    count: int
    end: float

    @property
    def numbers(self) -> range:
        last = int((self.end - _SHORTEST_POINT) // self.interval)
        return range(last - self.count, last + 1)


def combined(period: Period, parts: list[PartitionActivity], silent: int) -> Activity:
    last = period.numbers[-1]
    work: defaultdict[int, Work] = defaultdict(Work)
    waiting: defaultdict[int, float] = defaultdict(float)
    for part in parts:
        for number, own in part.work.items():
            work[min(number, last)].add(own)
        for number, seconds in part.waiting.items():
            waiting[min(number, last)] += seconds
    points = [_point(period, number, work[number], waiting[number]) for number in period.numbers]
    users = [
        UserActivity(name=name, cpu_seconds=round(own.cpu_seconds, 3), succeeded=own.succeeded, failed=own.failed)
        for part in parts
        for name, own in part.users.items()
    ]
    everyone = _together(users)
    return Activity(
        start=points[0].time,
        end=datetime.fromtimestamp(period.end, UTC),
        interval=period.interval,
        points=points,
        users=_ranked(users),
        cpu_seconds=everyone.cpu_seconds,
        succeeded=everyone.succeeded,
        failed=everyone.failed,
        total_cpu_seconds=round(sum(part.total_cpu_seconds for part in parts), 3),
        queued=sum(part.queued for part in parts),
        running=sum(part.running for part in parts),
        cpus=sum(part.cpus for part in parts),
        silent_partitions=silent,
    )


def as_seen_by(caller: Caller, activity: Activity) -> Activity:
    shown = [user for user in activity.users if caller.may_manage(user.name or "")]
    hidden = [user for user in activity.users if not caller.may_manage(user.name or "")]
    return replace(activity, users=_ranked([*shown, _together(hidden)])) if hidden else activity


def _point(period: Period, number: int, work: Work, waiting: float) -> ActivityPoint:
    start = number * period.interval
    seconds = period.end - start if number == period.numbers[-1] else period.interval
    queued, running, cpus = (round(each / seconds, 3) for each in (waiting, work.seconds, work.cpu_seconds))
    return ActivityPoint(
        time=datetime.fromtimestamp(start, UTC),
        seconds=round(seconds, 3),
        queued=queued,
        running=running,
        cpus=cpus,
        succeeded=work.succeeded,
        failed=work.failed,
    )


def _together(users: list[UserActivity]) -> UserActivity:
    return UserActivity(
        name=None,
        cpu_seconds=round(sum(user.cpu_seconds for user in users), 3),
        succeeded=sum(user.succeeded for user in users),
        failed=sum(user.failed for user in users),
    )


def _ranked(users: list[UserActivity]) -> list[UserActivity]:
    return sorted(users, key=lambda user: -user.cpu_seconds)
