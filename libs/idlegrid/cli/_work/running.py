"""run, submit and attach."""

import contextlib
import os
import re
import shlex
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from idlegrid._application import Application
from idlegrid._files.transfers import upload
from idlegrid._network.connection import Connection
from idlegrid._submission import Submission, prepare_command, prepare_workflow
from idlegrid._submission.origins import CommandLine, option_name
from idlegrid._submission.posting import as_sent, post, relay_warnings
from idlegrid._submission.prepare import condor_kind
from idlegrid.cli._examples import examples
from idlegrid.cli._exits import PASSES_JOB_STATUS
from idlegrid.cli._options import (
    connect,
    json_option,
    key_option,
    key_switch,
    local_option,
    overwrite_option,
    to_option,
)
from idlegrid.cli._output import count, print_json, printable, say
from idlegrid.cli._work.dry_run import describe_workflow
from idlegrid.cli._work.relay import Relay
from idlegrid.cli._work.service_level_lines import say_verdict
from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.ids import parse_application_id
from idlegrid_model.spec import REFRESH
from idlegrid_model.states import ApplicationState
from idlegrid_model.sweeps import SWEEP_KEYS
from idlegrid_model.units import format_size
from idlegrid_workflows.keys import OPTION_KEYS

_COMMAND = "idlegrid.command"
_WORKFLOW_SUFFIXES = (".yaml", ".yml", ".json")
_MACRO = re.compile(r"\s*\+?[\w.]+\s*=")
_HTCONDOR_OPTIONS = {
    "-batch-name": "--name",
    "-priority": "--priority",
    "-dry-run": "--dry-run",
    "-append": "NAME=VALUE after the file",
    "-maxjobs": "CATEGORY ALL_NODES and MAXJOBS in the DAG",
}

_WORK_OPTIONS = [
    click.argument("words", nargs=-1, metavar="FILE [NAME=VALUE...] | --hosted NAME | -- COMMAND..."),
    key_option("hosted", "NAME[@VERSION]", "Run a hosted application, in place of a file."),
    key_option(
        "set", "NAME=VALUE", "Set a parameter, or a submit file's macro. Repeat it for several files.", many=True
    ),
    key_option("shell", "TEXT", "Run this with bash -e -o pipefail, in place of a command."),
    key_option("module", "NAME[@VERSION]", "Put this module's build on the job's PATH."),
    key_option("image", "IMAGE", "Run in this container image: a name, or a .sif file."),
    key_option("inputs", "PATH", "Send a file, folder or glob.", many=True),
    key_option("unpack", "ARCHIVE", "Unpack a ZIP or tar into the job's folder.", many=True),
    key_option("mount", "DIR[:rw]", "Let jobs read this folder where it is, or with :rw change it.", many=True),
    key_option("stdin", "FILE", "Give this file as standard input."),
    key_option("env", "NAME=VALUE", "Set an environment variable.", many=True),
    key_option("outputs", "GLOB", "Keep these outputs.", many=True),
    key_option("array", "1-100[:STEP]", "One job per number: {index}."),
    key_option("each_file", "GLOB", "One job per file: {file}, {dir}, {stem}."),
    key_option("each_line", "FILE", "One job per line: {line}."),
    key_option("each_row", "FILE.csv", "One job per row: {COLUMN}."),
    key_option("param", "NAME=A,B", "One job per combination of values: {NAME}.", many=True),
    key_option("cpus", "N", "CPUs for each job; 1 by default."),
    key_option("memory", "SIZE", "Memory for each job, such as 2GB."),
    key_option("disk", "SIZE", "Disk for each job beyond its inputs, such as 10GB."),
    key_option("gpus", "N", "GPUs for each job."),
    key_option("mpi", "RANKS", "Run it as so many ranks at once, across workers. The resources are for each rank."),
    key_option("requirements", "EXPR", "A ClassAd expression that a worker must satisfy."),
    key_option("rank", "EXPR", "Prefer the workers for which this is highest."),
    key_option("attr", "NAME=EXPR", "Add to the job's ClassAd. Text goes in double quotes.", many=True),
    key_option("timeout", "DURATION", "End a job that runs longer, such as 10m."),
    key_switch("network", "The jobs need the network, and go only to workers that allow it."),
    key_option("checkpoint", "PATH|auto", "A file or folder that follows a job to its next attempt.", many=True),
    key_option("checkpoint_every", "DURATION", "How often the checkpoint is saved; 10m by default."),
    key_option("checkpoint_exit_code", "N", "With this status a job is saved and started again; 85 by default."),
    key_option("retries", "N", "Run a failed job again up to N times."),
    key_option("quorum", "N", "Accept a result only when N different machines give the same."),
    key_switch("volunteers", "Let strangers' browsers run the module's wasm32-wasi build; the quorum is then 2."),
    click.option(
        "--no-flock",
        "flock",
        is_flag=True,
        help="Keep the jobs out of other grids.",
        callback=lambda _, __, value: False if value else None,
    ),
    key_option("max_running", "N", "Run at most N of the jobs at once."),
    key_option("max_failures", "N|PERCENT", "Succeed although so many of a sweep's jobs fail, such as 3 or 5%."),
    key_option("until", "EXPR", "Repeat it, on its own outputs, until its result.json satisfies this."),
    key_option("max_iterations", "N", "Fail if --until is still false after N; 100 by default."),
    key_switch("cache", "Reuse your earlier results of the same jobs."),
    key_switch("no_cache", "Run every job, and let later runs reuse these results."),
    key_switch("speculate", "Give a straggler a second attempt elsewhere; the first to finish wins."),
    key_option("estimate", "DURATION", "How long a job takes, for planning until some have been timed."),
    key_option("priority", "N", "Higher runs first among your own jobs; 0 by default."),
    key_option("reservation", "ID", "Run in this reservation of yours, from its start."),
    key_option("deadline", "TIME", "End by then, on the cheapest workers that can: 2h, 18:30 or RFC 3339."),
    key_option("budget", "AMOUNT", "Hold the jobs once they have cost this much."),
    key_switch("reserve", "Reserve the capacity that the deadline needs."),
    key_option("replicas", "N", "Warehouses that keep each input and output; 2 by default, if there are two."),
    key_switch("encrypt", "Keep its files and logs encrypted, except in a running job's folder."),
    key_switch("sign", "Sign it, so that nothing else can run in its place; see `idlegrid verify`."),
    key_option("name", "NAME", "The application's name."),
    key_option("after", "APP", "Wait for this application to succeed.", many=True),
    click.option("--dry-run", is_flag=True, help="Check, and show what would be submitted."),
    local_option,
]


def _work_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_WORK_OPTIONS):
        function = option(function)
    return function


class _WorkCommand(click.Command):
    """Keeps what follows `--` away from the option parser, which would not tell it from the words before."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        own, ctx.meta[_COMMAND] = args[:split], args[split + 1 :] if split < len(args) else None
        # This is settled before parsing, since a mistake in the options is one of run's own errors too.
        given = {word.partition("=")[0] for word in own}
        is_command = ctx.meta[_COMMAND] or "--shell" in given
        ctx.meta[PASSES_JOB_STATUS] = (
            self.name == "run" and is_command and given.isdisjoint(map(option_name, (*SWEEP_KEYS, "until")))
        )
        if foreign := next((word for word in own if word in _HTCONDOR_OPTIONS), None):
            ctx.fail(f"{foreign} is HTCondor's option; here, use {_HTCONDOR_OPTIONS[foreign]}")
        if "-np" in own:
            ctx.fail("-np is mpiexec's option; here, use --mpi")
        return super().parse_args(ctx, own)


@click.command(
    cls=_WorkCommand,
    epilog=examples(
        "idlegrid run --local -- echo hello",
        "idlegrid run --each-file '*.tif' -o 'masks/{stem}.png' -- ./segment {file} masks/{stem}.png",
        "idlegrid run --array 1-100 -o 'out{index}.txt' --shell 'seq {index} > out{index}.txt'",
        "idlegrid run study.yaml --set reads='*.fq' --cache",
        "idlegrid run --mpi 4 -- ./program",
        "idlegrid run job.sub samples=20",
    ),
)
@_work_options
@to_option
@overwrite_option
@click.option("--json", "as_json", is_flag=True, help="Print the final status as JSON, in place of the jobs' stdout.")
@click.pass_context
def run(
    ctx: click.Context,
    /,
    words: tuple[str, ...],
    dry_run: bool,
    local: bool,
    to: Path | None,
    overwrite: bool,
    as_json: bool,
    **keys: object,
) -> None:
    """Run a command, a workflow file, or a submit or DAG file; relay what it prints, and fetch its outputs.

    Only Ctrl-C cancels it. After a hang-up, `idlegrid attach` carries on.
    """
    submission = _prepare(ctx, words, keys)
    if dry_run:
        _show(submission, as_json)
        return
    connection = connect(local, patient=True)._connection
    submission = as_sent(connection, submission)
    upload(connection, submission.contents)
    with _cancelling_on_interrupt(connection, submission) as application:
        application._serve(submission.offers)
        relay = Relay(application, as_json=as_json, to=to, overwrite=overwrite)
        relay.follow()
    has_outputs = submission.receipt is not None or any(step.outputs for _, step in submission.workflow.walk())
    ctx.exit(relay.finish(fetches=has_outputs, plain=ctx.meta[PASSES_JOB_STATUS]))


@click.command(
    cls=_WorkCommand,
    epilog=examples(
        "idlegrid submit study.yaml --name tuesday",
        "idlegrid submit --param rate=0.1,0.5 --param seed=1,2,3 --memory 2G -- ./train {rate} {seed}",
        "idlegrid submit --hosted blast --set queries=mine.fa --after 17",
    ),
)
@_work_options
@json_option
@click.pass_context
def submit(
    ctx: click.Context, /, words: tuple[str, ...], dry_run: bool, local: bool, as_json: bool, **keys: object
) -> None:
    """Submit a command, a workflow file, or a submit or DAG file, and print the application's id."""
    submission = _prepare(ctx, words, keys)
    if dry_run:
        _show(submission, as_json)
        return
    status = connect(local)._submit(submission, serves=False)._status
    say_verdict(status)
    if submission.offers:
        say(f"its jobs wait for their mounted folders until you run `idlegrid attach {status.id}` on this machine")
    if as_json:
        print_json(status)
    else:
        print(status.id)


@click.command(epilog=examples("idlegrid attach 17 --to results"))
@click.argument("app")
@to_option
@overwrite_option
@click.option("--json", "as_json", is_flag=True, help="Print the final status as JSON, in place of the jobs' stdout.")
@local_option
@click.pass_context
def attach(ctx: click.Context, app: str, to: Path | None, overwrite: bool, as_json: bool, local: bool) -> None:
    """Relay an application's output, serve its mounts and fetch its outputs, as `run` would. Ctrl-C only detaches."""
    number = parse_application_id(app)
    application = connect(local, patient=True).application(number)
    application.serve_mounts()
    relay = Relay(application, as_json=as_json, to=to, overwrite=overwrite)
    try:
        relay.follow()
    except KeyboardInterrupt:
        say(f"detached; application {application.id} goes on")
        raise
    ctx.exit(relay.finish(fetches=True, plain=relay.is_plain_command))


def _prepare(ctx: click.Context, words: tuple[str, ...], keys: dict[str, object]) -> Submission:
    command = ctx.meta[_COMMAND]
    given = {key: value for key, value in keys.items() if value is not None}
    typed = printable(shlex.join(words)[:200])
    if given.pop("no_cache", None) and given.setdefault("cache", REFRESH) != REFRESH:
        ctx.fail("give --cache or --no-cache, not both")
    if (hosted := given.pop("hosted", None)) is not None:
        if words or command is not None:
            ctx.fail("--hosted takes the place of a file or a command; give values with --set, and globs in quotes")
        if misplaced := [option_name(key) for key in given if key not in OPTION_KEYS]:
            ctx.fail(f"{misplaced[0]} is not for a hosted application; `idlegrid hosted show` lists what can be --set")
        return connect(ctx.params["local"])._prepare_hosted(str(hosted), given, CommandLine())
    if command is not None or "shell" in given:
        if words:
            ctx.fail(f"stray {typed}: a command goes after --, and globs and --shell go in quotes")
        if command == [] and "shell" not in given:
            ctx.fail("there is no command after --")
        if "set" in given:
            ctx.fail("--set is for a workflow that has parameters; for a sweep over values, use --param")
        return prepare_command({**given, "run": command or None}, CommandLine(), progress=True)
    if not words:
        ctx.fail("give a workflow file, a command after --, --shell or --hosted")
    files = [word for word in words if not _MACRO.match(word) or os.path.isfile(word)]
    if len(files) == 1 and condor_kind(files[0]):
        if misplaced := [option_name(key) for key in given if key not in OPTION_KEYS]:
            name = misplaced[0].lstrip("-")
            such = f", as in request_{name}=VALUE" * (name in ("cpus", "memory", "disk", "gpus"))
            ctx.fail(f"{misplaced[0]} is for a command after --; an HTCondor file has its own commands for that{such}")
        macros = [word.partition("=") for word in words if word != files[0]]
        given["set"] = [*(ctx.params["set"] or ()), *(f"{name.strip()}={value.strip()}" for name, _, value in macros)]
        return prepare_workflow(files[0], given, CommandLine(), progress=True)
    if len(words) > 1 and "set" in given:
        ctx.fail(f"{typed} is not one workflow file; write --set NAME=VALUE for each value, and globs in quotes")
    if len(words) > 1 or not (Path(words[0]).suffix or os.path.exists(words[0])):
        hosted_hint = ", or as a hosted application, --hosted" if len(words) == 1 else ""
        ctx.fail(f"{typed} is not one workflow file; to run it as a command, put -- before it{hosted_hint}")
    if "param" in given:
        ctx.fail("--param is for a command after --; a workflow's parameters are given with --set")
    if misplaced := [option_name(key) for key in given if key not in OPTION_KEYS]:
        ctx.fail(f"{misplaced[0]} is for a command after --; with a workflow file, set it in a step")
    try:
        return prepare_workflow(words[0], given, CommandLine(), progress=True)
    except InvalidError as error:
        if Path(words[0]).suffix.lower() not in _WORKFLOW_SUFFIXES:
            error.add_note(f"{typed} was taken for a workflow file; to run it as a command, put -- before it.")
        raise


@contextlib.contextmanager
def _cancelling_on_interrupt(connection: Connection, submission: Submission) -> Iterator[Application]:
    application = None
    try:
        with _interrupt_deferred():
            application = Application(connection, submitted := post(connection, submission))
            say(f"application {application.id}")
            relay_warnings(connection, submitted)
            say_verdict(submitted)
        yield application
    except KeyboardInterrupt:
        if application is None:
            say("the application may have been submitted all the same; `idlegrid status` would list it")
        else:
            _cancel(Application(connection.impatient(), application._status))
        raise


def _cancel(application: Application) -> None:
    from idlegrid.cli._work.actions import say_final_steps_run

    try:
        application.cancel()
        say(f"cancelled application {application.id}")
        if application._status.state is ApplicationState.ACTIVE:
            say_final_steps_run(application.id)
    except GridError as error:
        say(f"not cancelled: {error}\nRun `idlegrid cancel {application.id}` when the grid is back.")


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Holds back one Ctrl-C: an application cannot be cancelled until its id is known."""
    previous = signal.getsignal(signal.SIGINT)
    pressed = False

    def defer(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, previous)
        say("waiting for the grid's answer, in order to cancel; press Ctrl-C again to leave now")

    if previous is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if pressed:
        raise KeyboardInterrupt


def _show(submission: Submission, as_json: bool) -> None:
    workflow = submission.workflow
    if as_json:
        print_json(workflow)
        return
    for line in describe_workflow(workflow):
        print(printable(line))
    size = format_size(sum(content.size for content in submission.contents.values()))
    encrypted = ", to be encrypted like its outputs and logs" * submission.encrypts
    signed = " It would be signed." * submission.signs
    print(f"{count(len(submission.contents), 'distinct file')}, {size}{encrypted}.{signed} Nothing was submitted.")
