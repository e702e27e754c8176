"""cancel, hold, release and retry."""

from collections.abc import Collection

import click

from idlegrid._actions import act
from idlegrid._actions import retry as retry_target
from idlegrid._application import total_counts
from idlegrid._grid import Grid
from idlegrid._submission.origins import CommandLine
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, key_option, local_option
from idlegrid.cli._output import count, print_json, say
from idlegrid_model.ids import Target, parse_target
from idlegrid_model.states import Action, ApplicationState, JobState, Verdict
from idlegrid_model.views import ActionResult
from idlegrid_model.words import listing
from idlegrid_workflows.keys import STEP_KEYS, read_keys

_DONE = {Action.CANCEL: "cancelled", Action.HOLD: "held", Action.RELEASE: "released", Action.RETRY: "retrying"}

_target_argument = click.argument("id", metavar="APP|JOB")


def _command(action: Action, help: str) -> click.Command:
    @click.command(
        action.value,
        help=f"{help}\n\nName an application, 17, a step, 17:search, or a job, 17_3.",
        epilog=examples(*(f"idlegrid {action} {target}" for target in ("17", "17:search", "17_3"))),
    )
    @_target_argument
    @json_option
    @local_option
    def command(id: str, as_json: bool, local: bool) -> None:
        target = parse_target(id)
        result = act(connect(local)._connection, target, action)
        _report(action, result, as_json)
        if action is Action.CANCEL and target.is_application and result.state is ApplicationState.ACTIVE:
            say_final_steps_run(result.id)

    return command


cancel = _command(Action.CANCEL, "Stop jobs that have not ended.")
hold = _command(Action.HOLD, "Keep jobs from running until they are released.")
release = _command(Action.RELEASE, "Let held jobs run.")


@click.command(
    epilog=examples("idlegrid retry 17", "idlegrid retry 17:search --memory 8G", "idlegrid retry 17 -i model.bin")
)
@_target_argument
@key_option("inputs", "PATH", "Send this file in place of the input with its path.", many=True)
@key_option("memory", "SIZE", "Replace the submitted memory.")
@key_option("disk", "SIZE", "Replace the submitted disk.")
@key_option("timeout", "DURATION", "Replace the submitted timeout.")
@json_option
@local_option
def retry(id: str, as_json: bool, local: bool, **keys: object) -> None:
    """Run again what did not succeed. For a submit or DAG file, with its folder's files as they are now.

    Name an application, 17, a step, 17:search, or a job, 17_3.
    """
    target = parse_target(id)
    # A mistyped option is told of even without a grid.
    read_keys(keys, STEP_KEYS, CommandLine())
    grid = connect(local)
    result, sent = retry_target(grid._connection, target, keys, CommandLine())
    if sent:
        say(f"sent {count(len(sent), 'new or changed file')}: {listing(sent)}")
    _report(Action.RETRY, result, as_json)
    if not result.changed:
        states = result.counts if target.is_application else _states(grid, target)
        if JobState.HELD in states:
            say(f"held jobs are not retried; `idlegrid release {target}` lets them run")
        steps = grid.application(target.application).steps(target.step)
        if any(step.verdict is Verdict.SUCCEEDED and JobState.FAILED in step.counts for step in steps):
            say("failures that a step has tolerated are not retried, since the steps after it have gone on")
        if any(step.verdict is Verdict.UNSUCCESSFUL and (step.when or step.until) for step in steps) and (
            JobState.FAILED in states
        ):
            say("a condition would be decided on the same results again; correct the workflow, and submit it anew")
        elif JobState.SKIPPED in states and any(step.verdict is Verdict.UNSUCCESSFUL for step in steps):
            first = "the application that they come after" if target.is_application else "what they wait for"
            say(f"skipped jobs cannot run until you retry {first}; `idlegrid jobs {target}` names it")


def say_final_steps_run(application: str) -> None:
    say(f"its final steps still run; `idlegrid cancel {application}` again ends those too")


def _states(grid: Grid, target: Target) -> Collection[JobState]:
    if target.job is not None or target.index is not None:
        return [grid.job(str(target)).state]
    return total_counts(grid.application(target.application).steps(target.step))


def _report(action: Action, result: ActionResult, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print(f"{_DONE[action]} {count(result.changed, 'job')}" if result.changed else f"no job to {action}")
