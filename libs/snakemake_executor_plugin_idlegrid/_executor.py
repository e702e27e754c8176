"""What Snakemake calls."""

import logging
import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import AbstractExecutor, SubmittedJobInfo
from snakemake_interface_executor_plugins.settings import SharedFSUsage

if TYPE_CHECKING:
    from idlegrid._snakemake.errands import Ending, Errand


class Executor(AbstractExecutor):  # type: ignore[misc]
    """Not a RemoteExecutor, which polls, and starts Snakemake again wherever the job runs."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        super().__init__(workflow, logger)
        self._jobs: dict[Errand, Any] = {}
        self._relay = _Relay(logger)
        self._started = False
        # With nothing to send, no grid is needed.
        if any(not job.is_local for job in self.dag.needrun_jobs()):
            self._start()

    def run_jobs(self, jobs: list[Any]) -> None:
        if not self._started:
            self._start()
        errands = []
        for job in jobs:
            self.run_job_pre(job)
            try:
                errands.append(errand := self._errands.prepare(job))
            except WorkflowError as error:
                self._report_failure(job, str(error))
            else:
                self._jobs[errand] = job
                job.register()
                self.report_job_submission(SubmittedJobInfo(job))
        self._courier.send(errands)

    def run_job(self, job: Any) -> None:
        self.run_jobs([job])

    def shutdown(self) -> None:
        if self._started:
            self._courier.stop()
            shutil.rmtree(self._scratch, ignore_errors=True)
            logging.getLogger("idlegrid").removeHandler(self._relay)

    def cancel(self) -> None:
        self.shutdown()

    def handle_job_success(self, job: Any) -> None:
        pass

    def handle_job_error(self, job: Any) -> None:
        pass

    def _start(self) -> None:
        from idlegrid import Grid, GridError
        from idlegrid._snakemake.courier import Courier
        from idlegrid_model.errors import naming
        from idlegrid_model.units import parse_duration
        from snakemake_executor_plugin_idlegrid._errands import Errands
        from snakemake_executor_plugin_idlegrid._refusals import check_workflow

        check_workflow(self.workflow)
        # Otherwise Snakemake would leave touch(), ensure() and protected() to another Snakemake, on the worker.
        self.workflow.storage_settings.shared_fs_usage = SharedFSUsage.all()
        self._scratch = Path(tempfile.mkdtemp(prefix="idlegrid-", dir=self.workflow.persistence.path)).absolute()
        try:
            with naming("--idlegrid-patience: "):
                patience = parse_duration(self.workflow.executor_settings.patience)
            grid = Grid()
            self._errands = Errands(self.workflow, grid, self._scratch)
            self._errands.check(job for job in self.dag.needrun_jobs() if not job.is_local)
        except BaseException as error:
            shutil.rmtree(self._scratch, ignore_errors=True)
            if isinstance(error, GridError | WorkflowError):
                raise WorkflowError(str(error)) from None
            raise
        logging.getLogger("idlegrid").addHandler(self._relay)
        self._courier = Courier(grid, os.getcwd(), self._scratch, patience, self._on_end, self._on_error)
        self._started = True

    def _on_end(self, errand: "Errand", ending: "Ending") -> None:
        from snakemake_executor_plugin_idlegrid._benchmarks import write_benchmarks

        job, failure = self._jobs.pop(errand), ending.failure
        if failure is None:
            try:
                write_benchmarks(job, ending)
            except OSError as error:
                failure = f"The benchmark of job {ending.job} could not be written: {error}"
        if failure is None:
            self.report_job_success(SubmittedJobInfo(job, ending.job))
        else:
            self._report_failure(job, failure, ending.job)

    def _on_error(self, error: Exception) -> None:
        self.workflow.scheduler.executor_error_callback(WorkflowError("idlegrid cannot go on:", error))

    def _report_failure(self, job: Any, failure: str, id: str | None = None) -> None:
        # Snakemake would drop the message of a group, and under --quiet that of any job.
        self.logger.error(f"idlegrid, {job.name}: {failure}")
        self.report_job_error(SubmittedJobInfo(job, id), "see above", **({"external_jobid": id} if id else {}))


class _Relay(logging.Handler):
    """The client's warnings, such as of an outage, into Snakemake's log."""

    def __init__(self, logger: Any) -> None:
        super().__init__(logging.WARNING)
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(f"idlegrid: {record.getMessage()}")
