"""plan."""

from datetime import datetime, timedelta
from pathlib import Path

import click

from idlegrid._errors import FileConflictError
from idlegrid._plans import Plan
from idlegrid.cli._options import json_option
from idlegrid.cli._output import print_json, print_table, printable
from idlegrid_model.units import format_duration

_ROWS_SHOWN = 200
_PATH_SHOWN = 20


@click.command()
@click.option("--costs", metavar="FILE", required=True, help="Plan this table of costs, in JSON. It needs no grid.")
@click.option(
    "--svg", "--gantt", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write a Gantt chart."
)
@click.option("--overwrite", is_flag=True, help="Replace that file even if it is not an earlier chart.")
@json_option
def plan(costs: str, svg: Path | None, overwrite: bool, as_json: bool) -> None:
    """Predict where and when each job will run, the critical path and the finishing time. Nothing is run."""
    from idlegrid._costs import plan_costs

    made = plan_costs(costs)
    if svg:
        _write_chart(svg, made.gantt(Path(costs).name), overwrite=overwrite)
    if as_json:
        print_json(made)
    else:
        _print_plan(made, on_grid=False)


def _write_chart(path: Path, chart: str, *, overwrite: bool) -> None:
    from idlegrid._charts.gantt import OPENING

    if path.is_file() and not overwrite:
        with path.open("rb") as existing:
            if existing.read(len(OPENING)) not in (b"", OPENING.encode()):
                message = f"{str(path)!r} is there already, and is not an earlier chart; --overwrite replaces it"
                raise FileConflictError(message, [str(path)])
    path.write_bytes(chart.encode())


def _print_plan(plan: Plan, *, on_grid: bool) -> None:
    critical = set(plan.critical_path)
    rows = [
        (
            name + (f" and {job.jobs - 1:,} more" if job.jobs > 1 else ""),
            job.worker or job.machine,
            format_duration(max(0.0, job.start)) if on_grid else f"{job.start:.10g}",
            format_duration(job.end) if on_grid else f"{job.end:.10g}",
            "yes" if name in critical else "",
        )
        for name, job in plan.schedule.items()
    ]
    if rows:
        print_table(
            (*(("JOB", "WORKER") if on_grid else ("TASK", "MACHINE")), "START", "END", "CRITICAL"), rows[:_ROWS_SHOWN]
        )
        print(f"and {len(rows) - _ROWS_SHOWN:,} more, which --json lists\n" if len(rows) > _ROWS_SHOWN else "")
    if path := plan.critical_path:
        if len(path) > _PATH_SHOWN:
            half = _PATH_SHOWN // 2
            path = [*path[:half], f"({len(path) - 2 * half:,} more)", *path[-half:]]
        print(printable(f"critical path: {' -> '.join(path)}"))
    if on_grid:
        end = datetime.now() + timedelta(seconds=min(plan.makespan, 1e10))
        print(f"finishes: in {format_duration(plan.makespan)}, at {end:%Y-%m-%d %H:%M:%S}")
    else:
        print(f"finishes: after {plan.makespan:.10g}s")
    for assumption in plan.assumptions:
        print(printable(f"assumed: {assumption}"))
