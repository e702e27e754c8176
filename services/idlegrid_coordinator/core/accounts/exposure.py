"""What an application is about to owe: for its attempts that are on workers, and for its reservations."""

from idlegrid_coordinator.core.accounts import charges, metering
from idlegrid_coordinator.core.accounts.account import Exposure, Stint
from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.mpi.spans import timed_as
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.predictions import Basis, Prediction
from idlegrid_model.timing import LOOKAHEAD, TICK

HORIZON = 1.5 * TICK
"""Whatever lies further ahead is left to a later tick."""

# Until then, such a job has most likely ended, and waits to be reported with others.
_SHORT_JOBS_REPORTED_WITHIN = 1.0

# The time that a worker tells may be so old.
_MEASURED_WITHIN = 1.0

# If other commands' timings let too many jobs start, the budget stops all of them, and has bought nothing.
_MARGIN_ON_SIMILAR = 2.0


def latest(partition: Partition, application: Application) -> Exposure:
    """Its figures can only be too high, once `most_rate` is added for the time that has passed."""
    return application.account.exposure or present(partition, application)


def present(partition: Partition, application: Application) -> Exposure:
    account = application.account
    state = (partition.now.wall.timestamp(), account.cost, len(application.open_attempts))
    if (known := account.exposure) is None or (known.time, known.cost, known.attempts) != state:
        known = account.exposure = _work_out(partition, application, Exposure(*state))
    return known


def forecast(
    partition: Partition, step: StepRun, terms: charges.Terms, worker: str, prediction: Prediction, ran: float = 0.0
) -> tuple[float, float]:
    """What is left to pay for a job that has run for so long, and the most that a second of it will cost soon."""
    now, shape = partition.now.wall.timestamp(), step.shape
    worker = timed_as(worker, terms.seats)
    seconds = prediction.seconds * (_MARGIN_ON_SIMILAR if prediction.basis is Basis.SIMILAR else 1.0)
    left = max(0.0, seconds / partition.predictor.speed(step.application.owner, worker) - ran)
    memory = charges.memory_of(terms, shape, prediction.peak_memory)
    rest, late_second = Stint(now, now + left, left, memory), Stint(now + HORIZON, now + HORIZON + 1, 1, memory)
    return charges.cost_of(terms, shape, rest), charges.cost_of(terms, shape, late_second)


def _work_out(partition: Partition, application: Application, exposure: Exposure) -> Exposure:
    for assignment in dict.fromkeys(application.open_attempts.values()):
        _add_assignment(partition, assignment, exposure)
    now = exposure.time
    for each in application.account.reservations.values():
        exposure.accrued += each.cost_by(now)
        exposure.sure += each.cost_by(now)
        exposure.ahead += each.price - each.cost_by(now)
        exposure.rate += each.rate * (each.start < now + HORIZON and now < each.end)
        exposure.most_rate += each.rate * (now < each.end)
    return exposure


def _add_assignment(partition: Partition, assignment: OpenAssignment, exposure: Exposure) -> None:
    """One job's prediction stands for all of them, since an assignment has many only if they are short."""
    step, worker = assignment.step, assignment.to.worker
    prediction = step.prediction(partition.predictor, step.position(next(iter(assignment.attempts))))
    if waiting := len(assignment.attempts) - len(assignment.started):
        cost, rate = forecast(partition, step, assignment, worker, prediction)
        exposure.ahead += waiting * cost
        exposure.most_rate += waiting * rate
    # How much memory it has used is not known until it ends.
    memory = charges.memory_of(assignment, step.shape, 0)
    for job, started in assignment.started.items():
        ran = metering.seconds_so_far(partition, assignment, job)
        start = min(started.timestamp(), exposure.time)
        if (standing := standings.of(step, job, assignment.attempts[job])) and standing.told:
            told = max(start, standing.told.timestamp())
            exposure.sure += charges.cost_of(assignment, step.shape, Stint(start, told, standing.seconds, memory))
            ran = min(ran, standing.seconds + _MEASURED_WITHIN + max(0.0, exposure.time - told))
        if ran < _SHORT_JOBS_REPORTED_WITHIN and prediction.seconds < LOOKAHEAD:
            ran = min(ran, prediction.seconds)
        so_far = Stint(start, exposure.time, ran, memory)
        cost, rate = forecast(partition, step, assignment, worker, prediction, ran)
        exposure.accrued += charges.cost_of(assignment, step.shape, so_far)
        exposure.ahead += cost
        exposure.most_rate += rate
        exposure.rate += rate * (standings.phase_of(step, job, assignment.attempts[job]) is Phase.RUNNING)
