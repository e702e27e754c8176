"""amend."""

from typing import Any

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, key_option, local_option
from idlegrid.cli._output import print_json, say
from idlegrid.cli._work.service_level_lines import say_verdict


@click.command(
    epilog=examples(
        "idlegrid amend 17 --budget 40",
        "idlegrid amend 17 --deadline 18:30 --reserve",
        "idlegrid amend 17 --no-deadline",
    )
)
@click.argument("app")
@key_option("deadline", "TIME", "End by then: 2h from now, 18:30 or RFC 3339.")
@key_option("budget", "AMOUNT", "Cost at most this in all, with what is spent.")
@click.option("--no-deadline", is_flag=True, help="Lift the deadline.")
@click.option("--no-budget", is_flag=True, help="Lift the budget.")
@click.option("--reserve/--no-reserve", default=None, help="Reserve the capacity that the deadline needs, or stop.")
@json_option
@local_option
@click.pass_context
def amend(ctx: click.Context, /, app: str, reserve: bool | None, as_json: bool, local: bool, **terms: Any) -> None:
    """Set, change or lift the deadline or the budget of an application that has not ended.

    Raising or lifting the budget releases the jobs that were held at it.
    """
    changes: dict[str, Any] = {} if reserve is None else {"reserve": reserve}
    for key in ("deadline", "budget"):
        if terms[key] is not None and terms[f"no_{key}"]:
            ctx.fail(f"give --{key} or --no-{key}, not both")
        if terms[key] is not None or terms[f"no_{key}"]:
            changes[key] = terms[key]
    if not changes:
        ctx.fail("give --deadline, --budget or --reserve, or one of them with no- before it")
    status = connect(local).application(app).amend(**changes)
    say_verdict(status)
    if status.service_level is None:
        say(f"application {status.id} has no deadline or budget")
    if as_json:
        print_json(status)
