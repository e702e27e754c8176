"""A predicted schedule, whether of a workflow, an application or a table of costs."""

from msgspec import Struct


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

    def gantt(self, title: str = "") -> str:
        """A Gantt chart, as SVG."""
        from idlegrid._charts.gantt import draw

        return draw(self, title)
