"""condor explain and condor convert."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import click
import msgspec

from idlegrid._htcondor.explaining import converted, explained, explanation_parts, save
from idlegrid.cli._examples import examples
from idlegrid.cli._output import count, print_json, print_json_list, printable, say
from idlegrid_condor.dags.graph import Dag
from idlegrid_condor.explanations import ExplainedJob, Explanation
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.units import format_duration, format_size
from idlegrid_model.words import listing

_JOBS_SHOWN = 5
_ENDINGS = {"rank-0": "node 0 exits", "all": "all have exited", "any-failure": "all have exited or one has failed"}


def _macros(ctx: click.Context, _: click.Parameter, words: tuple[str, ...]) -> list[str]:
    if stray := next((word for word in words if not word.partition("=")[0].strip() or "=" not in word), None):
        ctx.fail(f"stray {stray!r}: give one file, and after it only NAME=VALUE")
    return ["=".join(side.strip() for side in word.split("=", 1)) for word in words]


_file_argument = click.argument("file", type=click.Path(path_type=Path))
_macros_argument = click.argument("macros", nargs=-1, metavar="[NAME=VALUE]...", callback=_macros)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(epilog=examples("idlegrid condor explain job.sub", "idlegrid condor convert flow.dag --to flow.yaml"))
def condor() -> None:
    """HTCondor's submit and DAG files, which `run` and `submit` take as they are. These commands need no grid."""


@condor.command(
    epilog=examples("idlegrid condor explain job.sub samples=20", "idlegrid condor explain flow.dag --limit 10")
)
@_file_argument
@_macros_argument
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"Show so many jobs or nodes. By default {_JOBS_SHOWN} jobs, or all.",
)
@_json_option
def explain(file: Path, macros: list[str], limit: int | None, as_json: bool) -> None:
    """Show how a file is read: a submit file's jobs, taking the cluster as 1, or a DAG's nodes."""
    found = explained(file, macros)
    if as_json:
        _print_parts(explanation_parts(found, limit))
        return
    for line in _dag_lines(found, limit) if isinstance(found, Dag) else _job_lines(found, limit):
        print(printable(line))


@condor.command(epilog=examples("idlegrid condor convert job.sub --to job.yaml"))
@_file_argument
@_macros_argument
@click.option("--to", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write it to this file.")
@click.option("--overwrite", is_flag=True, help="Replace that file, if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Write JSON, not YAML.")
def convert(file: Path, macros: list[str], to: Path | None, overwrite: bool, as_json: bool) -> None:
    """Print the workflow file that does the same, for the current folder.

    A DAG's nodes go on naming their submit files, which are read only when each is ready.
    """
    text = converted(file, macros, to, is_json=as_json or (to is not None and to.suffix.lower() == ".json"))
    if to is None:
        sys.stdout.buffer.write(text.encode())
        return
    save(text, to, overwrite=overwrite)
    print_json({"file": str(to)}) if as_json else say(f"wrote {to}")


def _print_parts(parts: Mapping[str, object]) -> None:
    """One JSON object, without ever holding all of a long list."""
    for number, (key, part) in enumerate(parts.items()):
        sys.stdout.buffer.write(f'{"," if number else "{"}"{key}": '.encode())
        print_json_list(part) if isinstance(part, Iterator) else print_json(part)
    sys.stdout.buffer.write(b"}\n")


def _job_lines(found: Explanation, limit: int | None) -> Iterator[str]:
    shown = _JOBS_SHOWN if limit is None else limit
    yield count(found.count, "job")
    for job in islice(found.jobs, shown):
        yield f"job {job.process}: {shlex.join(job.command)}"
        yield from (f"  {title}: {text}" for title, text in _fields(job).items() if text)
    if found.count > shown:
        yield f"... and {found.count - shown:,} more; --limit shows more"


def _fields(job: ExplainedJob) -> dict[str, object]:
    sizes = {"memory": (job.memory_mb or 0) * MIB, "disk": (job.disk_kb or 0) * KIB}
    amounts = [f"{format_size(size)} of {what}" for what, size in sizes.items() if size]
    needs = [count(job.cpus, "CPU"), *amounts, *[count(job.gpus, "GPU")] * bool(job.gpus)]
    return {
        "initialdir": job.initialdir != "." and job.initialdir,
        "environment": shlex.join(f"{name}={value}" for name, value in job.environment.items()),
        "inputs": ", ".join(job.inputs),
        "outputs": "each new or changed file at the top" if job.outputs is None else ", ".join(job.outputs) or "none",
        "remaps": ", ".join(f"{name} to {path}" for name, path in job.remaps.items()),
        **{key: getattr(job, key) for key in ("stdin", "stdout", "stderr", "log", "image")},
        "nodes": job.mpi_ends and f"{job.machine_count}, until {_ENDINGS[job.mpi_ends]}",
        "each needs" if job.machine_count else "needs": listing(needs),
        **{key: getattr(job, key) for key in ("requirements", "rank", "priority", "retries")},
        "attributes": "; ".join(f"{name} = {text}" for name, text in job.attributes.items()),
        "timeout": job.timeout and format_duration(job.timeout),
        "checkpoint": ", ".join(job.checkpoint),
        **(msgspec.to_builtins(job.policy) or {}),
    }


def _dag_lines(dag: Dag, limit: int | None) -> Iterator[str]:
    from idlegrid.cli._work.dry_run import describe_node, node_work

    yield count(len(dag.members), "node")
    for member, parents in islice(dag.parents(), limit):
        yield f"{member.name}: {node_work(member.node)}"
        if parents or member.is_final:
            yield f"  after: {listing(parents) or 'all others, however they end'}"
        if member.priority:
            yield f"  priority: {member.priority}"
        yield from (f"  {line}" for line in describe_node(member.node, dag.limits))
