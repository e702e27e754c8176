"""status, jobs, wait, logs and fetch."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NoReturn

import click

from idlegrid._application import Application
from idlegrid._job import Job
from idlegrid._watching.counts import describe_counts, total_counts
from idlegrid.cli import _exits
from idlegrid.cli._examples import examples
from idlegrid.cli._options import (
    check_csv_options,
    connect,
    constraint_option,
    csv_options,
    json_option,
    local_option,
    overwrite_option,
    to_option,
)
from idlegrid.cli._output import count, print_json, print_json_list, print_table, printable, say
from idlegrid.cli._work.relay import (
    application_exit_status,
    describe_item,
    fetch_and_tell,
    report_failures,
    say_earlier_outputs,
)
from idlegrid.cli._work.status_lines import list_lines, status_lines
from idlegrid.cli._work.targets import is_one_job
from idlegrid_model.errors import InvalidError, NotFoundError
from idlegrid_model.files import StreamName
from idlegrid_model.ids import parse_application_id, parse_target
from idlegrid_model.states import ApplicationState, JobState, Reason
from idlegrid_model.units import format_duration, format_size, parse_duration
from idlegrid_model.views import ApplicationStatus, StepStatus, Votes, where_run
from idlegrid_model.words import listing

_APPLICATIONS_IN_A_TABLE = 50


@click.command(epilog=examples("idlegrid status", "idlegrid status 17 --watch", "idlegrid status --watch --json"))
@click.argument("app", required=False)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="List the newest N: 50, or as JSON all.")
@click.option("--user", metavar="NAME", help="List this user's, not yours. For administrators.")
@click.option("-w", "--watch", is_flag=True, help="Keep it up to date; off a terminal, print a line for each change.")
@json_option
@local_option
def status(app: str | None, limit: int | None, user: str | None, watch: bool, as_json: bool, local: bool) -> None:
    """Show one application, or list yours, newest first.

    Watching one ends when it does, with the exit status of `wait`. Ctrl-C cancels nothing.
    """
    if app is not None:
        if limit is not None or user is not None:
            raise click.UsageError("--limit and --user are for the list; leave them out, or APP")
        number = parse_application_id(app)
        application = connect(local, patient=watch).application(number)
        if watch:
            _watch_to_the_end(application, as_json)
        _print_status(application._status, as_json, [] if as_json else application.steps())
    elif watch:
        from idlegrid.cli._work.watch import watch_many

        watch_many(connect(local, patient=True), user, limit or _APPLICATIONS_IN_A_TABLE, as_json)
    else:
        _list(user, limit, as_json, local)


def _list(user: str | None, limit: int | None, as_json: bool, local: bool) -> None:
    statuses = (application._status for application in connect(local).applications(user))
    if as_json:
        print_json_list(islice(statuses, limit))
        return
    for line in list_lines(islice(statuses, limit or _APPLICATIONS_IN_A_TABLE)):
        print(line)
    if limit is None and next(statuses, None):
        say("there are older applications; --limit shows more")


@click.command(
    epilog=examples(
        "idlegrid jobs 17 --state failed",
        "idlegrid jobs 17:search --constraint 'Result.loss < 0.1'",
        "idlegrid jobs 17 --csv --to jobs.csv",
    )
)
@click.argument("app")
@click.option("--state", type=click.Choice([state.value for state in JobState]), help="Only jobs in this state.")
@constraint_option
@csv_options("Print CSV, with a column for each parameter and result.")
@json_option
@local_option
@click.pass_context
def jobs(
    ctx: click.Context,
    app: str,
    state: str | None,
    constraint: str | None,
    as_csv: bool,
    separator: str | None,
    to: Path | None,
    overwrite: bool,
    as_json: bool,
    local: bool,
) -> None:
    """List the jobs of an application, 17, or of one step, 17:search."""
    check_csv_options(ctx)
    target, grid = parse_target(app), connect(local)
    found: Iterable[Job]
    if is_one_job(target):
        if constraint is not None:
            raise InvalidError(f"--constraint goes with an application or a step, such as {target.application}")
        found = [job for job in [grid.job(app)] if state in (None, job.state)]
    else:
        found = grid.application(target.application).jobs(state, step=target.step, constraint=constraint)
    if as_json:
        print_json_list(job._status for job in found)
    elif as_csv:
        from idlegrid._display.csv import SEPARATORS
        from idlegrid._display.job_table import write_jobs

        application, sign = grid.application(target.application), SEPARATORS[separator or "comma"]
        rows = write_jobs(
            application, found, to or sys.stdout.buffer, step=target.step, separator=sign, overwrite=overwrite
        )
        if to:
            say(f"wrote {count(rows, 'job')} to {to}")
    else:
        print_table(("ID", "NAME", "STATE", "EXIT", "ATTEMPTS", "WORKER", "TIME", "MESSAGE"), map(_job_row, found))


@click.command(epilog=examples("idlegrid wait 17 --timeout 2h", "idlegrid wait 17 --fetch --to results"))
@click.argument("app")
@click.option("--timeout", metavar="DURATION", help="Give up after this long, such as 10m, with exit status 124.")
@click.option("--fetch", "fetches", is_flag=True, help="Then fetch its outputs, as `run` would.")
@to_option
@overwrite_option
@json_option
@local_option
@click.pass_context
def wait(
    ctx: click.Context,
    app: str,
    timeout: str | None,
    fetches: bool,
    to: Path | None,
    overwrite: bool,
    as_json: bool,
    local: bool,
) -> None:
    """Wait until an application has ended, or only held jobs remain. Exits with 0 only if it succeeded."""
    if (to or overwrite) and not fetches:
        ctx.fail(f"{'--to' if to else '--overwrite'} goes with --fetch")
    number, seconds = parse_application_id(app), None if timeout is None else parse_duration(timeout)
    connection = connect(local)._connection.patient(seconds)
    application = Application(connection, connection.application(number))
    try:
        application.wait(None if seconds is None else connection.seconds_left(), or_stalled=True)
    except TimeoutError as error:
        _print_status(application._status, as_json)
        say(str(error))
        ctx.exit(_exits.TIMED_OUT)
    ended = application._status
    _print_status(ended, as_json)
    if ended.state is not ApplicationState.SUCCEEDED:
        report_failures(application, ended)
    if fetches:
        # The timeout was for the waiting.
        fetch_and_tell(Application(connection.patient(), ended), to, overwrite)
    ctx.exit(application_exit_status(ended))


@click.command(epilog=examples("idlegrid logs 17_3 -f", "idlegrid logs 17:search --stderr"))
@click.argument("id", metavar="APP|JOB")
@click.option("--stderr", is_flag=True, help="Standard error, in place of standard output.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the end: live for one job, and for many as each ends.")
@click.option("--attempt", type=click.IntRange(min=1), metavar="N", help="This attempt alone.")
@local_option
def logs(id: str, stderr: bool, follow: bool, attempt: int | None, local: bool) -> None:
    """Print the bytes that a job wrote, or those of an application's or a step's jobs in job order."""
    target, grid = parse_target(id), connect(local, patient=follow)
    stream: StreamName = "stderr" if stderr else "stdout"
    if is_one_job(target):
        chunks = _undeleted(grid.job(id)).logs(stream, attempt=attempt, follow=follow)
    else:
        chunks = grid.application(target.application).logs(stream, step=target.step, attempt=attempt, follow=follow)
    for chunk in chunks:
        sys.stdout.buffer.write(chunk)
        if follow:
            sys.stdout.buffer.flush()


@click.command(epilog=examples("idlegrid fetch 17 --to results", "idlegrid fetch 17 --step align --overwrite"))
@click.argument("id", metavar="APP|JOB")
@to_option
@click.option("--step", metavar="NAME", help="This step's outputs, not those of the steps that no other needs.")
@overwrite_option
@json_option
@local_option
@click.pass_context
def fetch(
    ctx: click.Context, id: str, to: Path | None, step: str | None, overwrite: bool, as_json: bool, local: bool
) -> None:
    """Download the outputs of the jobs that have succeeded, and print their paths.

    The files of a submit or DAG file go back to its submit folder and replace those there, also when jobs failed.
    """
    target = parse_target(id)
    if step is not None and not target.is_application:
        raise InvalidError(f"--step goes with an application's id, such as {target.application}")
    grid = connect(local)
    if is_one_job(target):
        job = _undeleted(grid.job(id))
        paths = job.fetch(to, overwrite=overwrite)
        shortfall = None if job.state is JobState.SUCCEEDED else f"job {job.id} has not succeeded: it is {job.state}"
    else:
        application = grid.application(target.application)
        step = step or target.step
        paths = application.fetch(to, step=step, overwrite=overwrite)
        shortfall = _shortfall(application, step)
    if as_json:
        print_json_list(map(str, paths))
    else:
        sys.stdout.writelines(f"{printable(path)}\n" for path in paths)
    if shortfall or not paths:
        say(f"{'only some' if paths else 'no'} outputs were fetched; {shortfall or 'the jobs kept none'}")
    if not paths and target.is_application and step is None:
        say_earlier_outputs(application)
    ctx.exit(_exits.NOT_SUCCEEDED if shortfall and not paths else _exits.DONE)


def _shortfall(application: Application, step: str | None) -> str | None:
    if step is None:
        counts, is_complete = application._status.counts, application._status.state is ApplicationState.SUCCEEDED
    else:
        counts = total_counts(application.steps(step))
        is_complete = set(counts) <= {JobState.SUCCEEDED}
    return None if is_complete else f"the jobs are {describe_counts(counts)}"


def _undeleted(job: Job) -> Job:
    if job._status.deleted:
        raise NotFoundError(f"job {job.id} was deleted, with its logs and outputs")
    return job


def _print_status(status: ApplicationStatus, as_json: bool, steps: Sequence[StepStatus] = ()) -> None:
    print_json(status) if as_json else print(*status_lines(status, steps), sep="\n", flush=True)


def _watch_to_the_end(application: Application, as_json: bool) -> NoReturn:
    from idlegrid.cli._work.watch import watch_one

    try:
        ended = watch_one(application, as_json)
    except KeyboardInterrupt:
        say(f"stopped watching; application {application.id} goes on")
        raise
    if ended.state is not ApplicationState.SUCCEEDED:
        report_failures(application, ended)
    raise click.exceptions.Exit(application_exit_status(ended))


def _job_row(job: Job) -> Sequence[object]:
    attempt = job._status.deciding_attempt
    worker = where_run(attempt) if attempt and not job.reused_from else None
    if attempt and worker and attempt.hosts:
        worker = listing(f"{host.worker}:{host.count}" for host in attempt.hosts)
    if job._status.quorum > 1 and attempt is None:
        worker = ",".join(each.worker for each in job.attempts if each.outcome is None) or None
    ended = [each.seconds for each in job._status.logged_attempts if each.outcome]
    time = format_duration(sum(ended)) if ended and not job.reused_from else None
    return job.id, job.name, job.state, job.exit_code, len(job.attempts), worker, time, "; ".join(_remarks(job))


def _votes(votes: list[Votes], quorum: int) -> Iterator[str]:
    first, *others = votes
    if first.agreed:
        yield f"{listing(first.workers)} agreed"
        yield from (f"they outvoted {listing(each.workers)}, which gave {each.summary}" for each in others)
    else:
        yield f"{len(first.workers)} of {quorum} votes"
        yield from (f"{listing(each.workers)} gave {each.summary}" for each in votes)


def _remarks(job: Job) -> Iterator[str]:
    if job.message:
        yield job.message
    if job.state is JobState.FAILED and (item := describe_item(job._status)):
        yield item
    if job.votes and job.reason is not Reason.NO_QUORUM:
        yield from _votes(job.votes, job._status.quorum)
    if job.reused_from:
        yield f"reused the result of job {job.reused_from}"
    if job.ran_because:
        yield f"not reused: {job.ran_because}"
    if noted := next((each for each in reversed(job.attempts) if each.notes), None):
        yield f"attempt {noted.number}: {'; '.join(noted.notes)}"
    if saved := job.checkpoint:
        yield f"checkpoint of {format_size(saved.size)} saved at {saved.time.astimezone():%Y-%m-%d %H:%M:%S}"
