"""What the machine's owner allows jobs."""

from typing import NamedTuple

from idlegrid_model.template import Template
from idlegrid_worker.runner.messages import Limits


class Allowance(NamedTuple):
    memory: int
    """For all jobs together."""

    processes: int = 4096
    """For each job."""

    grace: float = 30.0
    """For a job to write its checkpoint in."""

    network: bool = True

    def limits_for(self, template: Template, disk: int) -> Limits:
        """`disk` is all that the worker may use. A job that does not say what it needs may have all."""
        return Limits(memory=template.memory or self.memory, disk=template.disk or disk, processes=self.processes)
