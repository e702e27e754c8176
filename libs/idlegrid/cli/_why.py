"""why."""

import click

from idlegrid._actions import explain
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import count, print_json, print_table, printable
from idlegrid_model.explanations import Explanation, Refusal
from idlegrid_model.ids import parse_target


@click.command()
@click.argument("id", metavar="[JOB|APP]", required=False)
@click.option("--worker", metavar="NAME", help="Say why this worker has nothing to do.")
@json_option
@local_option
@click.pass_context
def why(ctx: click.Context, id: str | None, worker: str | None, as_json: bool, local: bool) -> None:
    """Say why a job is not running. Of an application or a step, the first job that has yet to run is explained."""
    if id is not None and worker is None:
        target = parse_target(id)
        explanation = explain(connect(local)._connection, target)
    elif worker is not None and id is None:
        explanation = connect(local).why_worker(worker)
    else:
        ctx.fail("give either a job or an application, or --worker NAME")
    if as_json:
        print_json(explanation)
    else:
        print_explanation(explanation, of_worker=worker is not None)


def print_explanation(explanation: Explanation, *, of_worker: bool) -> None:
    print(printable(f"{explanation.subject}: {explanation.message}"))
    if explanation.clauses:
        print(f"\nWhat it asks of a worker, and how many of {count(explanation.workers, 'worker')} pass:")
        rows = ((each.matching_workers, each.expression, each.hint) for each in explanation.clauses)
        print_table(("WORKERS", "CLAUSE", "HINT"), rows)
    if explanation.refusals and of_worker:
        print("\nWhat it asks of a job, and how many queued jobs fail:")
        rows = ((each.count, each.expression, each.source) for each in explanation.refusals)
        print_table(("JOBS", "CLAUSE", "SET BY"), rows)
    elif explanation.refusals:
        print("\nWhat workers ask of a job, and how many refuse this one:")
        refusals = ((each.count, each.expression, each.source, _names(each)) for each in explanation.refusals)
        print_table(("WORKERS", "CLAUSE", "SET BY", "NAMES"), refusals)


def _names(refusal: Refusal) -> str:
    return ", ".join([*refusal.names, "..."] if 0 < len(refusal.names) < refusal.count else refusal.names)
