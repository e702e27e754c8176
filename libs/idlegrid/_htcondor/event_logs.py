"""HTCondor's event log, in its classic text form."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from idlegrid._display.text import printable
from idlegrid_model.holds import HoldCause
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.views import Attempt, EventLog

_LONGEST_TEXT = 1000
_HEADING = re.compile(rb"^(\d{3}) \((\d+)\.(\d+)\.\d+\) .*\n(?:    DAG Node: .*\n)?(?=(.*))", re.MULTILINE)


class Code(IntEnum):
    SUBMIT = 0
    EXECUTE = 1
    EVICTED = 4
    TERMINATED = 5
    ABORTED = 9
    SUSPENDED = 10
    UNSUSPENDED = 11
    HELD = 12
    RELEASED = 13


class Event(NamedTuple):
    code: Code
    time: datetime
    lines: Sequence[str]


class Story(NamedTuple):
    """One job's events so far. The first is its submit, whose last line tells it from any other job."""

    where: EventLog
    events: list[Event]


def submitted(time: datetime, host: str, identity: str, node: str | None) -> Event:
    notes = [f"DAG Node: {node}", identity] if node else [identity]
    return Event(
        Code.SUBMIT, time, [f"Job submitted from host: <{_text(host)}>", *(f"    {_text(each)}" for each in notes)]
    )


def executing(time: datetime, worker: str) -> Event:
    return Event(Code.EXECUTE, time, [f"Job executing on host: <{_text(worker)}>"])


def suspended(time: datetime) -> Event:
    return Event(Code.SUSPENDED, time, ["Job was suspended.", "\tNumber of processes actually suspended: 1"])


def unsuspended(time: datetime) -> Event:
    return Event(Code.UNSUSPENDED, time, ["Job was unsuspended."])


def held(time: datetime, reason: str, cause: HoldCause) -> Event:
    return Event(
        Code.HELD, time, ["Job was held.", f"\t{_text(reason)}", f"\tCode {cause.code} Subcode {cause.subcode}"]
    )


def released(time: datetime, reason: str) -> Event:
    return Event(Code.RELEASED, time, ["Job was released.", f"\t{_text(reason)}"])


def aborted(time: datetime, reason: str) -> Event:
    return Event(Code.ABORTED, time, ["Job was aborted.", f"\t{_text(reason)}"])


def evicted(time: datetime, attempt: Attempt, *, has_exited: bool) -> Event:
    how = "Job terminated and was requeued" if has_exited else "CPU times"
    lines = ["Job was evicted.", f"\t(0) {how}", *_usage("Run", attempt.cpu_seconds), *_bytes("Run", [attempt])]
    if has_exited:
        lines += [*_exit(attempt), f"\t{_text(attempt.message or 'it is to run again')}"]
    return Event(Code.EVICTED, time, lines)


def terminated(time: datetime, attempts: Sequence[Attempt]) -> Event:
    """By the last of the attempts."""
    last = attempts[-1]
    lines = [
        "Job terminated.",
        *_exit(last),
        *_usage("Run", last.cpu_seconds),
        *_usage("Total", sum(attempt.cpu_seconds for attempt in attempts)),
        *_bytes("Run", [last]),
        *_bytes("Total", attempts),
        "\tPartitionable Resources :    Usage",
        f"\t   Cpus                 : {last.cpu_seconds / max(last.seconds, 0.01):8.2f}",
        f"\t   Disk (KB)            : {-(-last.peak_disk // KIB):8d}",
        f"\t   Memory (MB)          : {-(-last.peak_memory // MIB):8d}",
    ]
    return Event(Code.TERMINATED, time, lines)


def news(log: bytes, stories: Iterable[Story]) -> bytes:
    """What to append to a log so that it has each of the events once."""
    told = _told(log)
    fresh = []
    for where, events in stories:
        left = told[where.cluster, where.process, events[0].lines[-1].encode()].copy()
        time = events[0].time
        for event in _with_release(events, left):
            # Clocks differ, and a job's own events must stay in their order.
            time = max(time, event.time)
            left[_class_of(event.code)] -= 1
            if left[_class_of(event.code)] < 0:
                fresh.append((time, _format(event._replace(time=time), where)))
    opening = "\n" if fresh and log and not log.endswith(b"\n") else ""
    return (opening + "".join(text for _, text in sorted(fresh, key=lambda each: each[0]))).encode()


def _with_release(events: list[Event], told: Counter[int]) -> list[Event]:
    """An earlier fetch may have seen a hold that the job's events no longer show."""
    starts = [at for at, event in enumerate(events) if event.code is Code.EXECUTE][told[Code.EXECUTE] :]
    if not starts or told[Code.HELD] <= told[Code.RELEASED] or any(event.code is Code.HELD for event in events):
        return events
    return [*events[: starts[0]], released(events[starts[0]].time, "it was released"), *events[starts[0] :]]


def _told(log: bytes) -> defaultdict[tuple[int, int, bytes], Counter[int]]:
    """How many events of each class a job has. Numbers may have been other jobs' before, until a submit took them."""
    told: defaultdict[tuple[int, int, bytes], Counter[int]] = defaultdict(Counter)
    identities: dict[tuple[int, int], bytes] = {}
    for code, cluster, process, last_line in _HEADING.findall(log):
        job = int(cluster), int(process)
        if int(code) == Code.SUBMIT:
            identities[job] = last_line.removesuffix(b"\r")
        told[(*job, identities.get(job, b""))][_class_of(int(code))] += 1
    return told


def _class_of(code: int) -> int:
    """An attempt has one end, however that came to be seen later."""
    return Code.TERMINATED if code in (Code.EVICTED, Code.ABORTED) else code


def _format(event: Event, where: EventLog) -> str:
    job = f"{where.cluster:03d}.{where.process:03d}.000"
    heading = f"{event.code:03d} ({job}) {event.time.astimezone():%Y-%m-%d %H:%M:%S} "
    return heading + "\n".join([*event.lines, "...\n"])


def _exit(attempt: Attempt) -> list[str]:
    if attempt.signal:
        return [f"\t(0) Abnormal termination (signal {attempt.signal})", "\t(0) No core file"]
    return [f"\t(1) Normal termination (return value {attempt.exit_code or 0})"]


def _usage(extent: str, seconds: float) -> list[str]:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    day, hour = divmod(hours, 24)
    return [
        f"\t\tUsr {day} {hour:02d}:{minute:02d}:{second:02d}, Sys 0 00:00:00  -  {extent} Remote Usage",
        f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {extent} Local Usage",
    ]


def _bytes(extent: str, attempts: Iterable[Attempt]) -> list[str]:
    sent = sum(file.size for attempt in attempts for file in attempt.outputs)
    return [f"\t{sent}  -  {extent} Bytes Sent By Job", f"\t0  -  {extent} Bytes Received By Job"]


def _text(text: str) -> str:
    """One line, so that it can neither end its event nor begin another."""
    return printable(" ".join(text.split()))[:_LONGEST_TEXT] or "-"
