"""Why a job cannot go on."""

from idlegrid_model.states import Reason


class JobError(Exception):
    """Ends one attempt with this reason. Its text is written for the job's owner."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def machine_fault(cause: object) -> JobError:
    """A fault of this machine rather than of the job, which may well succeed elsewhere."""
    return JobError(Reason.WORKER_ERROR, f"the worker could not do its part: {cause}")


def as_job_error(error: JobError | OSError) -> JobError:
    return error if isinstance(error, JobError) else machine_fault(error)
