"""plan and graph."""

from datetime import datetime, timedelta
from pathlib import Path

import click

from idlegrid._errors import FileConflictError
from idlegrid._plans import Plan
from idlegrid._submission import prepare_workflow
from idlegrid._submission.origins import CommandLine
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, key_option, local_option
from idlegrid.cli._output import print_json, print_table, printable
from idlegrid_model.prices import format_cost
from idlegrid_model.service_levels import name_groups
from idlegrid_model.units import format_duration

_ROWS_SHOWN = 200
_PATH_SHOWN = 20
_OTHER_PICTURES = (".png", ".pdf", ".jpg", ".jpeg", ".gif", ".eps")

_set_option = key_option("set", "NAME=VALUE", "Set a workflow's parameter. Repeat it for several files.", many=True)


@click.command(
    epilog=examples(
        "idlegrid plan study.yaml --set reads='*.fq' --svg plan.svg",
        "idlegrid plan study.yaml --deadline 2h --budget 40",
        "idlegrid plan 17",
    )
)
@click.argument("target", metavar="[FILE|APP]", required=False)
@_set_option
@key_option("hosted", "NAME[@VERSION]", "Plan a hosted application, in place of a file.")
@key_option("deadline", "TIME", "Plan on the cheapest workers that end it by then, and say whether any do.")
@key_option("budget", "AMOUNT", "Plan on the fastest workers that cost no more.")
@click.option("--costs", metavar="FILE", help="Plan this table of costs, in JSON. It needs no grid.")
@click.option(
    "--svg",
    "--gantt",
    "svg",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a Gantt chart.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file even if it is not an earlier chart.")
@json_option
@local_option
@click.pass_context
def plan(
    ctx: click.Context,
    /,
    target: str | None,
    hosted: str | None,
    costs: str | None,
    svg: Path | None,
    overwrite: bool,
    as_json: bool,
    local: bool,
    **options: object,
) -> None:
    """Predict where and when each job will run, the critical path, the finishing time and the cost.

    Of a workflow file, nothing is uploaded or run. Of an application, what is left is planned.
    """
    if [target, hosted, costs].count(None) != 2:
        ctx.fail("give one of a workflow file, an application, --hosted NAME and --costs FILE")
    if svg and svg.suffix.lower() in _OTHER_PICTURES:
        ctx.fail(f"the chart is SVG, so name it {printable(svg.with_suffix('.svg'))}")
    if costs is not None:
        from idlegrid._costs import plan_costs

        _refuse_options(ctx, options)
        made, title = plan_costs(costs), Path(costs).name
    elif target is None:
        grid = connect(local)
        made, title = grid._plan(grid._prepare_hosted(str(hosted), options, CommandLine())), str(hosted)
    elif _is_application(target):
        _refuse_options(ctx, options)
        application = connect(local).application(target)
        made, title = application.plan(), f"{application.id} {application.name}"
    else:
        submission = prepare_workflow(target, options, CommandLine(), progress=True)
        made, title = connect(local)._plan(submission), submission.workflow.name
    if svg:
        _write_chart(svg, made.gantt(title), overwrite=overwrite)
    if as_json:
        print_json(made)
    else:
        _print_plan(made, on_grid=costs is None)


@click.command(epilog=examples("idlegrid graph study.yaml", "idlegrid graph 17 --format dot | dot -Tsvg > graph.svg"))
@click.argument("target", metavar="FILE|APP")
@click.option(
    "--format", type=click.Choice(["mermaid", "dot"], case_sensitive=False), default="mermaid", show_default=True
)
@_set_option
@json_option
@local_option
@click.pass_context
def graph(ctx: click.Context, /, target: str, format: str, as_json: bool, local: bool, **options: object) -> None:
    """Draw the steps of a workflow file, which needs no grid, or those of an application with their states."""
    from idlegrid._graphs import draw, outline_of_workflow

    if _is_application(target):
        _refuse_options(ctx, options)
        text = connect(local).application(target).graph(format=format)
    else:
        text = draw(outline_of_workflow(target, options, CommandLine()), format)
    if as_json:
        print_json({"format": format, "text": text})
    else:
        # Both formats are UTF-8, whatever the terminal is.
        click.echo(text.encode(), nl=False)


def _is_application(target: str) -> bool:
    """A file with such a name is ./17."""
    return target.strip().isdecimal()


def _refuse_options(ctx: click.Context, options: dict[str, object]) -> None:
    for key in (key for key, value in options.items() if value is not None):
        ctx.fail(
            f"--{key} is for a workflow that has yet to be submitted" + "; `idlegrid amend` changes it" * (key != "set")
        )


def _write_chart(path: Path, chart: str, *, overwrite: bool) -> None:
    from idlegrid._charts.gantt import OPENING

    if path.is_file() and not overwrite:
        with path.open("rb") as existing:
            if existing.read(len(OPENING)) not in (b"", OPENING.encode()):
                message = f"{str(path)!r} is there already, and is not an earlier chart; --overwrite replaces it"
                raise FileConflictError(message, [str(path)])
    path.write_bytes(chart.encode())


def _print_plan(plan: Plan, *, on_grid: bool) -> None:
    def moment(seconds: float) -> str:
        return format_duration(seconds) if on_grid else f"{seconds:.10g}"

    critical = set(plan.critical_path)
    rows = [
        (
            name + (f" and {job.jobs - 1:,} more" if job.jobs > 1 else ""),
            job.worker or job.machine,
            "running" if job.start < 0 else moment(job.start),
            moment(job.end),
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
    if not rows:
        print("nothing is left to plan")
    elif on_grid:
        end = datetime.now() + timedelta(seconds=min(plan.makespan, 1e10))
        print(f"finishes: in {format_duration(plan.makespan)}, at {end:%Y-%m-%d %H:%M:%S}")
    else:
        print(f"finishes: after {plan.makespan:.10g}s")
    if rows and plan.cost is not None:
        print(f"costs: {format_cost(plan.cost)}")
    if level := plan.service_level:
        print(printable(f"runs on: {name_groups(level.groups)}"))
        print(printable(f"service level: {level.message}"))
    for assumption in dict.fromkeys([*plan.assumptions, *(level.assumptions if level else ())]):
        print(printable(f"assumed: {assumption}"))
