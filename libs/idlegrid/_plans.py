"""A predicted schedule, whether of a workflow, an application or a table of costs."""

from msgspec import Struct

from idlegrid_model import plans
from idlegrid_model.service_levels import ServiceLevel


class Placement(Struct, kw_only=True, omit_defaults=True):
    """Where and when a job is to run. In a grid's plan a machine is one CPU, `slot`, of a worker."""

    machine: int
    start: float
    end: float
    step: str | None = None
    worker: str | None = None
    slot: int | None = None
    # Above 1 for a run of a large sweep's jobs, of which this is the first.
    jobs: int = 1


class Plan(Struct, kw_only=True):
    """Its times are seconds from now. `schedule` is by the jobs' names, in the order of starting."""

    makespan: float
    schedule: dict[str, Placement]
    critical_path: list[str]
    assumptions: list[str] = []
    # A table of costs has neither.
    cost: float | None = None
    service_level: ServiceLevel | None = None

    def gantt(self, title: str = "") -> str:
        """A Gantt chart, as SVG."""
        from idlegrid._charts.gantt import draw

        return draw(self, title)


def plan_from(view: plans.Plan) -> Plan:
    """From the grid's answer, with the CPUs that it uses numbered in the order of their workers' names."""
    cpus = sorted({(job.worker, job.slot) for job in view.schedule})
    machines = {cpu: number for number, cpu in enumerate(cpus)}
    schedule = {
        job.name: Placement(
            machine=machines[job.worker, job.slot],
            start=job.start,
            end=job.end,
            step=job.step,
            worker=job.worker,
            slot=job.slot,
            jobs=job.jobs,
        )
        for job in view.schedule
    }
    return Plan(
        makespan=view.makespan,
        schedule=schedule,
        critical_path=view.critical_path,
        assumptions=view.assumptions,
        cost=view.cost,
        service_level=view.service_level,
    )
