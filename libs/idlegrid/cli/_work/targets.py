"""What an id on the command line names: an application, a step or a job."""

from idlegrid._grid import Grid
from idlegrid._watching.counts import describe_counts, total_counts
from idlegrid_model.ids import Target, parse_target


def is_one_job(target: Target) -> bool:
    return target.job is not None or target.index is not None


def look_up(grid: Grid, target: Target) -> tuple[Target, str]:
    """It, with a job's number in place of its name, and what it is in words. Raises NotFoundError."""
    if is_one_job(target):
        job = grid.job(str(target))
        return Target(target.application, parse_target(job.id).job, job.step), f"job {job.id} ({job.name}, {job.state})"
    application = grid.application(target.application)
    if target.step is not None:
        return target, f"step {target} ({describe_counts(total_counts(application.steps(target.step)))})"
    return target, f"application {target} ({application.name}, {describe_counts(application._status.counts)})"
