"""why."""

import shlex
from collections.abc import Sequence

import click

from idlegrid._actions import explain
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import count, in_local_time, print_json, print_table, printable
from idlegrid_model.errors import InvalidError
from idlegrid_model.explanations import Explanation, Refusal
from idlegrid_model.ids import Target, parse_target


@click.command(epilog=examples("idlegrid why 17_3", "idlegrid why --worker lab-pc-07"))
@click.argument("id", metavar="[JOB|APP]", required=False)
@click.option("--worker", metavar="NAME", help="Say why this worker has nothing to do.")
@json_option
@local_option
@click.pass_context
def why(ctx: click.Context, id: str | None, worker: str | None, as_json: bool, local: bool) -> None:
    """Say why a job is not running. Of an application or a step, the first job that has yet to run is explained."""
    if id is not None and worker is None:
        target = _target(id)
        explanation = explain(connect(local)._connection, target)
    elif worker is not None and id is None:
        explanation = connect(local).why_worker(worker)
    else:
        ctx.fail("give either a job or an application, or --worker NAME")
    if as_json:
        print_json(explanation)
    else:
        print_explanation(explanation, of_worker=worker is not None)


def _target(text: str) -> Target:
    try:
        return parse_target(text)
    except InvalidError as error:
        if ":" not in text and any(map(str.isalpha, text)):
            error.add_note(f"If it is a worker's name, write `idlegrid why --worker {shlex.quote(text)}`.")
        raise


def print_explanation(why: Explanation, *, of_worker: bool) -> None:
    print(printable(f"{why.subject}: {in_local_time(why.message)}"))
    for doubt in why.doubts:
        print(printable(f"warning: {doubt}"))
    if of_worker:
        lacks = [(each.expression, each.hint) for each in why.clauses]
        _print_section("What queued jobs ask of it, and it lacks", ("CLAUSE", "HINT"), lacks)
        refuses = [(each.count, each.expression, each.source, each.hint) for each in why.refusals]
        headings = ("JOBS", "CLAUSE", "SET BY", "HINT")
        _print_section("What it asks of a job, and how many queued jobs fail", headings, refuses)
        return
    _print_section(
        f"What it asks of a worker, and how many pass, of {count(why.workers, 'connected worker')}",
        ("WORKERS", "CLAUSE", "HINT"),
        [(each.matching_workers, each.expression, each.hint) for each in why.clauses],
    )
    _print_section(
        "What workers ask of a job, and how many refuse this one",
        ("WORKERS", "CLAUSE", "SET BY", "NAMES", "HINT"),
        [(each.count, each.expression, each.source, _names(each), each.hint) for each in why.refusals],
    )


def _print_section(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print(f"\n{title}:")
        print_table(headings, rows)


def _names(refusal: Refusal) -> str:
    return ", ".join([*refusal.names, "..."] if 0 < len(refusal.names) < refusal.count else refusal.names)
