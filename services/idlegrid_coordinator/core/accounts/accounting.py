"""The one place that an attempt's time goes when it is closed: to the ledger, fair share and the meters.

An attempt that is written off is charged by estimate. Should it come back, that is taken off again at its real end.
"""

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import charges, metering
from idlegrid_coordinator.core.accounts.account import Counted, Stint
from idlegrid_coordinator.core.accounts.charges import Terms
from idlegrid_coordinator.core.accounts.ledger import Payer
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.ledgers import PostLedger
from idlegrid_model.views import Attempt

_MOST_CPU_SECONDS = 1e15


class Bill(Struct):
    terms: Terms
    counted: Counted


def bill_for(application: Application, job: int, attempt: int) -> Bill | None:
    """None unless the attempt is open, or was written off and is remembered."""
    if (assignment := application.open_attempts.get((job, attempt))) is not None:
        return Bill(assignment, assignment.counted.get(job, 0.0))
    absent = reversed(application.absent.get(job, ()))
    return next((Bill(each, each.counted) for each in absent if each.attempt == attempt), None)


def on_ended(partition: Partition, step: StepRun, past: PastAttempt, bill: Bill) -> None:
    attempt, now = past.attempt, partition.now.wall.timestamp()
    end = attempt.ended.timestamp() if attempt.ended else now
    start = end - attempt.seconds - attempt.suspended_seconds
    # The times are the worker's word, which must not fill the ledger with years of empty slots.
    submitted = step.application.submission.submitted.timestamp()
    start, end = max(submitted, min(start, now)), max(submitted, min(end, now))
    memory = charges.memory_of(bill.terms, step.shape, attempt.peak_memory)
    measured = min(max(attempt.cpu_seconds, 0.0), _MOST_CPU_SECONDS)
    _show(attempt, bill.terms, _charge(partition, step, bill, Stint(start, end, attempt.seconds, memory, measured)))
    metering.count_result(partition, step, past)


def on_given_up(partition: Partition, assignment: OpenAssignment, job: int, lost: Attempt | None = None) -> Counted:
    """Its worker may never say how long it ran. Returns all that has been charged for it, which `lost` then shows."""
    counted, step = assignment.counted.get(job, 0.0), assignment.step
    if job not in assignment.started and not counted:
        if lost is not None:
            _show(lost, assignment, [])
        return counted
    now = partition.now.wall.timestamp()
    start = min(now, assignment.started[job].timestamp()) if job in assignment.started else now
    seconds = metering.seconds_so_far(partition, assignment, job) if job in assignment.started else 0.0
    if isinstance(counted, Stint):
        start = min(start, counted.start)
    seconds = max(seconds + _seconds_of(counted), lost.seconds if lost else 0.0)
    start = max(start, min(now, step.application.submission.submitted.timestamp()))
    measured = lost.cpu_seconds if lost else 0.0
    stint = Stint(start, now, seconds, charges.memory_of(assignment, step.shape, 0), measured)
    made = _charge(partition, step, Bill(assignment, counted), stint)
    if lost is not None:
        lost.seconds = seconds
        _show(lost, assignment, made)
    return stint


def on_post(partition: Partition, request: PostLedger) -> None:
    partition.ledger.is_to_be_posted = True


def _charge(partition: Partition, step: StepRun, bill: Bill, stint: Stint) -> list[charges.Charge]:
    if isinstance(bill.counted, Stint):
        _enter(partition, step, bill.terms, bill.counted, sign=-1)
    more = stint.seconds - _seconds_of(bill.counted)
    owner = step.application.owner
    partition.pending.usages[owner] = partition.usage.add(owner, step.job_cpus, max(0.0, more), partition.now.wall)
    metering.count_time(partition, step, more)
    return _enter(partition, step, bill.terms, stint, sign=1)


def _enter(partition: Partition, step: StepRun, terms: Terms, stint: Stint, sign: int) -> list[charges.Charge]:
    application = step.application
    submission = application.submission
    payer = Payer(application.owner, submission.charged_to or application.id, submission.workflow.name)
    made = charges.charges(terms, step.shape, stint)
    for charge in made:
        partition.ledger.enter(payer, charge, sign)
        application.account.cost += sign * charge.amounts.cost
    return made


def _show(attempt: Attempt, terms: Terms, made: list[charges.Charge]) -> None:
    attempt.group = (terms.seats[0].tariff if terms.seats else terms.tariff).group
    attempt.cost = made[0].amounts.cost if len(made) == 1 else sum((charge.amounts.cost for charge in made), 0.0)
    if attempt.hosts:
        costs = [0.0] * len(terms.seats)
        for charge in made:
            costs[charge.seat] += charge.amounts.cost
        hosts = zip(attempt.hosts, terms.seats, costs, strict=True)
        attempt.hosts = [replace(host, group=seat.tariff.group, cost=cost) for host, seat, cost in hosts]


def _seconds_of(counted: Counted) -> float:
    return counted.seconds if isinstance(counted, Stint) else counted
