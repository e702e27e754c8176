"""cancel, hold, release and retry."""

from collections.abc import Collection, Iterable

import click

from idlegrid._actions import act
from idlegrid._actions import retry as retry_target
from idlegrid._grid import Grid
from idlegrid._submission.origins import CommandLine
from idlegrid._watching.counts import total_counts
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, key_option, local_option
from idlegrid.cli._output import count, print_json, printable, say
from idlegrid.cli._work.targets import is_one_job, look_up
from idlegrid_model.ids import Target, parse_target
from idlegrid_model.states import Action, ApplicationState, JobState, Verdict
from idlegrid_model.sweeps import FILE_PLACEHOLDERS
from idlegrid_model.views import ActionResult
from idlegrid_model.words import listing
from idlegrid_workflows.keys import STEP_KEYS, read_keys

_DONE = {Action.CANCEL: "cancelled", Action.HOLD: "held", Action.RELEASE: "released", Action.RETRY: "retrying"}

_NAMING = (
    "Name applications, 17, steps, 17:search, or jobs, 17_3. If one of them does not exist, nothing is done."
    " --json prints a line for each."
)

_targets_argument = click.argument("ids", metavar="APP|JOB...", nargs=-1, required=True)


def _command(action: Action, help: str) -> click.Command:
    @click.command(
        action.value,
        help=f"{help}\n\n{_NAMING}",
        epilog=examples(*(f"idlegrid {action} {target}" for target in ("17", "17:search", "17_3 17_4"))),
    )
    @_targets_argument
    @json_option
    @local_option
    def command(ids: tuple[str, ...], as_json: bool, local: bool) -> None:
        targets = _parse_targets(ids)
        grid = connect(local)
        _check_all_exist(grid, targets)
        for target in targets:
            result = act(grid._connection, target, action)
            _report(action, result, as_json, of=target if targets[1:] else None)
            if action is Action.CANCEL and target.is_application and result.state is ApplicationState.ACTIVE:
                say_final_steps_run(result.id)

    return command


cancel = _command(Action.CANCEL, "Stop jobs that have not ended.")
hold = _command(Action.HOLD, "Keep jobs from running until they are released.")
release = _command(Action.RELEASE, "Let held jobs run.")


@click.command(
    help="Run again what did not succeed. For a submit or DAG file, with its folder's files as they are now."
    " A sweep's rows and lines were read at submit: to change them, submit again."
    f"\n\n{_NAMING}",
    epilog=examples("idlegrid retry 17", "idlegrid retry 17:search --memory 8G", "idlegrid retry 17 -i model.bin"),
)
@_targets_argument
@key_option("inputs", "PATH", "Replace the input that has this path, or add the file.", many=True)
@key_option("memory", "SIZE", "Replace the submitted memory.")
@key_option("disk", "SIZE", "Replace the submitted disk.")
@key_option("timeout", "DURATION", "Replace the submitted timeout.")
@json_option
@local_option
def retry(ids: tuple[str, ...], as_json: bool, local: bool, **keys: object) -> None:
    targets = _parse_targets(ids)
    # A mistyped option is told of even without a grid.
    read_keys(keys, STEP_KEYS, CommandLine())
    grid = connect(local)
    _check_all_exist(grid, targets)
    for target in targets:
        values = _values_of_a_failed_job(grid, target)
        result, sent = retry_target(grid._connection, target, keys, CommandLine())
        if sent:
            say(f"sent {count(len(sent), 'new or changed file')}: {listing(sent)}")
        _report(Action.RETRY, result, as_json, of=target if targets[1:] else None)
        if not result.changed:
            _say_why_none_is_retried(grid, target, result)
        elif values:
            say(f"jobs keep the values of {listing(values)} that were read at submit; to change those, submit again")


def _parse_targets(ids: Iterable[str]) -> list[Target]:
    """Each once, since a second `cancel` would end an application's final steps."""
    return list(dict.fromkeys(map(parse_target, ids)))


def _check_all_exist(grid: Grid, targets: list[Target]) -> None:
    """So that a mistyped id changes nothing. The first is checked by acting on it."""
    for target in targets[1:]:
        look_up(grid, target)


def _values_of_a_failed_job(grid: Grid, target: Target) -> list[str]:
    """The placeholders whose values came from rows, lines or lists, which no retry reads again."""
    if is_one_job(target):
        names = list(grid.job(str(target)).params)
    else:
        page = grid._connection.job_page(str(target.application), state=JobState.FAILED, step=target.step, limit=1)
        names = [name for job in page.jobs for name in job.params]
    return [f"{{{name}}}" for name in names if name not in FILE_PLACEHOLDERS]


def _say_why_none_is_retried(grid: Grid, target: Target, result: ActionResult) -> None:
    states = result.counts if target.is_application else _states(grid, target)
    if JobState.HELD in states:
        say(f"held jobs are not retried; `idlegrid release {target}` lets them run")
    steps = grid.application(target.application).steps(target.step)
    unsuccessful = [step for step in steps if step.verdict is Verdict.UNSUCCESSFUL]
    if any(step.verdict is Verdict.SUCCEEDED and JobState.FAILED in step.counts for step in steps):
        say("failures that a step has tolerated are not retried, since the steps after it have gone on")
    if JobState.FAILED in states and any(step.when or step.until for step in unsuccessful):
        say("a condition would be decided on the same results again; correct the workflow, and submit it anew")
    elif JobState.SKIPPED in states and unsuccessful:
        first = "the application that they come after" if target.is_application else "what they wait for"
        say(f"skipped jobs cannot run until you retry {first}; `idlegrid jobs {target}` names it")


def say_final_steps_run(application: str) -> None:
    say(f"its final steps still run; `idlegrid cancel {application}` again ends those too")


def _states(grid: Grid, target: Target) -> Collection[JobState]:
    if is_one_job(target):
        return [grid.job(str(target)).state]
    return total_counts(grid.application(target.application).steps(target.step))


def _report(action: Action, result: ActionResult, as_json: bool, of: Target | None) -> None:
    if as_json:
        print_json(result)
    else:
        done = f"{_DONE[action]} {count(result.changed, 'job')}" if result.changed else f"no job to {action}"
        print(done if of is None else printable(f"{of}: {done}"), flush=True)
