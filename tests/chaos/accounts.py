"""The ledger must equal the sum of the attempts, which is worked out here with none of the grid's code."""

import math
from collections import Counter, defaultdict

from tests.chaos.workload import REQUESTS

DEFAULT_PRICES = {"cpu": 30.0, "memory": 7.0}
GROUP_PRICES = {"cheap": {"cpu": 11.0, "memory": 0.0}, "dear": {"cpu": 500.0, "memory": 90.0}}
GROUPS = {"worker-0": "cheap", "worker-1": "dear", "worker-2": None, "worker-3": "dear"}
FIGURES = ("attempts", "cpu_seconds", "measured_cpu_seconds", "memory_byte_seconds", "cost")

# Reports are rounded: costs to nine places, seconds to six, and byte seconds to none.
_ROUNDING = {"attempts": 0, "cpu_seconds": 1e-4, "measured_cpu_seconds": 1e-4, "memory_byte_seconds": 100, "cost": 1e-7}


def figures_of(step, attempt):
    cpus, memory = REQUESTS[step].get("cpus", 1), REQUESTS[step].get("memory", attempt.peak_memory)
    prices = GROUP_PRICES.get(GROUPS[attempt.worker], DEFAULT_PRICES)
    cost = (cpus * prices["cpu"] + memory / 2**30 * prices["memory"]) * attempt.seconds / 3600
    has_started = attempt.started is not None
    return dict(
        zip(
            FIGURES,
            (has_started, cpus * attempt.seconds, attempt.cpu_seconds, memory * attempt.seconds, cost),
            strict=True,
        )
    )


def check_attempts(jobs):
    for job in jobs:
        for attempt in job.attempts:
            group, cost = GROUPS[attempt.worker], figures_of(job.step, attempt)["cost"]
            if attempt.cost is None or attempt.group != group or not _agree("cost", attempt.cost, cost):
                shown = f"{attempt.cost} on {attempt.group}"
                yield f"attempt {attempt.number} of job {job.id} shows a cost of {shown}, not {cost} on {group}"


def check_report(rows, by, work):
    """`work` has pairs of an application and its jobs. Rows that differ only in their period are added up."""
    expected, found = defaultdict(Counter), defaultdict(Counter)
    for application, jobs in work:
        for job in jobs:
            for attempt in job.attempts:
                known = {"user": application.user, "application": application.id, "group": GROUPS[attempt.worker]}
                expected[tuple(known[name] for name in by)].update(figures_of(job.step, attempt))
    for row in rows:
        found[tuple(row[name] for name in by)].update({name: row[name] for name in FIGURES})
    for key in expected.keys() | found.keys():
        for name in (name for name in FIGURES if not _agree(name, found[key][name], expected[key][name])):
            yield f"the ledger has {found[key][name]} {name} for {key}, and the attempts come to {expected[key][name]}"


def check_cost(application, jobs, status):
    cost = sum(figures_of(job.step, attempt)["cost"] for job in jobs for attempt in job.attempts)
    if not _agree("cost", status["cost"], cost):
        yield f"application {application.id} shows a cost of {status['cost']}, and its attempts come to {cost}"


def _agree(figure, one, other):
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=_ROUNDING[figure])
