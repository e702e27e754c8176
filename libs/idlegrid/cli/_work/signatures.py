"""verify and signers."""

from pathlib import Path

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, printable
from idlegrid_model.ids import parse_application_id
from idlegrid_model.words import count, listing

_MOST_PROBLEMS = 50


@click.command(epilog=examples("idlegrid verify 17 --in results"))
@click.argument("app")
@click.option(
    "--in",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="All the outputs were fetched here. By default, those that are in the current folder are compared.",
)
@click.option("--authority", metavar="FILE", help="The signer must be certified under this, not as the grid says.")
@json_option
@local_option
@click.pass_context
def verify(
    ctx: click.Context, app: str, folder: Path | None, authority: str | None, as_json: bool, local: bool
) -> None:
    """Check a signed application, from its submitter's signature to the bytes of its outputs."""
    number = parse_application_id(app)
    found = connect(local).application(number).verify(folder, authority=authority)
    if as_json:
        print_json(found)
        ctx.exit(not found.ok)
    lines = []
    if found.signer is not None:
        workers = f" by {listing(found.workers[:10], of=len(found.workers))}" if found.workers else ""
        lines.append(f"signed by {found.signer} at {found.signed:%Y-%m-%d %H:%M %Z}, certified by {found.authority}")
        lines.append(f"checked the results of {count(found.jobs, 'job')}{workers}")
        lines.append(f"checked {count(found.files, 'stored file')} and {count(found.fetched_files, 'fetched one')}")
    if found.other_jobs:
        lines.append(f"not checked, for lack of a result: {count(found.other_jobs, 'job')}")
    lines += [f"{each.subject}: {each.message}" for each in found.problems[:_MOST_PROBLEMS]]
    lines.append("verified" if found.ok else f"NOT verified: {count(len(found.problems), 'problem')}")
    print("\n".join(map(printable, lines)))
    ctx.exit(not found.ok)


@click.command(epilog=examples("idlegrid signers > signers.pem"))
@json_option
@local_option
def signers(as_json: bool, local: bool) -> None:
    """Print the certificates of the authorities under which this grid takes signed jobs, for a policy's signed_by."""
    authorities = connect(local).signing_authorities()
    if as_json:
        print_json(authorities)
    else:
        print("\n".join(map(printable, authorities.users.splitlines())))
