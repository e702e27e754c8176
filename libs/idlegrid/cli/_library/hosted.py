"""hosted add, list, show and remove."""

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._library.modules import print_removed
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_fields, print_json, print_json_list, print_result, print_table
from idlegrid_model.parameters import Parameter
from idlegrid_model.words import listing, shortened


@click.group(epilog=examples("idlegrid hosted add blast blast.yaml", "idlegrid hosted show blast"))
def hosted() -> None:
    """Named, versioned workflows that are run with `idlegrid run --hosted NAME --set ...`."""


@hosted.command(
    epilog=examples("idlegrid hosted add blast blast.yaml", "idlegrid hosted add blast@2.0 blast.yaml --platform any")
)
@click.argument("name", metavar="NAME[@VERSION]")
@click.argument("file")
@click.option("--platform", metavar="PLATFORM|any", help="Where its steps without a module run; by default, as here.")
@json_option
@local_option
def add(name: str, file: str, platform: str | None, as_json: bool, local: bool) -> None:
    """Add a workflow file, with the files that it names, as a new version."""
    added = connect(local).add_hosted(name, file, platform=platform)
    print_result(added, added.reference, as_json)


@hosted.command("list", epilog=examples("idlegrid hosted list"))
@json_option
@local_option
def list_hosted(as_json: bool, local: bool) -> None:
    """List every version of your hosted applications, and of those shared with you."""
    found = connect(local).hosted_applications()
    if as_json:
        print_json_list(found)
    else:
        rows = (
            (each.name, each.version, each.owner, each.created, each.shared_with, _first_line(each.description))
            for each in found
        )
        print_table(("NAME", "VERSION", "OWNER", "CREATED", "SHARED WITH", "DESCRIPTION"), rows)


@hosted.command(epilog=examples("idlegrid hosted show blast", "idlegrid hosted show ada/blast@2.0"))
@click.argument("name", metavar="NAME[@VERSION]")
@json_option
@local_option
def show(name: str, as_json: bool, local: bool) -> None:
    """Show a hosted application and its parameters."""
    found = connect(local).hosted_application(name)
    if as_json:
        print_json(found)
        return
    print_fields(
        {
            "name": found.reference,
            "description": " ".join(found.description.split()),
            "owner": found.owner,
            "created": found.created,
            "shared with": found.shared_with,
            "platform": found.platform or "any",
            "modules": ", ".join(
                module.reference if module.owner == found.owner else module.full_reference
                for module in found.modules.values()
            ),
            "steps": listing(found.blueprint.workflow.steps),
        }
    )
    if found.parameters:
        print()
        rows = (
            (key, _allowed(each), _default(each), " ".join(each.description.split()))
            for key, each in found.parameters.items()
        )
        print_table(("PARAMETER", "TAKES", "DEFAULT", "DESCRIPTION"), rows)


@hosted.command(epilog=examples("idlegrid hosted remove blast@2.0"))
@click.argument("name", metavar="NAME[@VERSION]")
@json_option
@local_option
def remove(name: str, as_json: bool, local: bool) -> None:
    """Remove one version, or all of them. Applications that were made from it go on."""
    print_removed(connect(local).remove_hosted(name), as_json)


def _first_line(text: str) -> str:
    return shortened(text.strip().partition("\n")[0])


def _allowed(parameter: Parameter) -> str:
    if parameter.choices:
        return " | ".join(parameter.choices)
    bounds = (
        f"{word} {bound}" for word, bound in (("from", parameter.min), ("up to", parameter.max)) if bound is not None
    )
    return " ".join([parameter.type, *bounds])


def _default(parameter: Parameter) -> str:
    if parameter.default is None:
        return "(required)"
    return (
        shortened(parameter.default)
        if isinstance(parameter.default, str)
        else listing(file.path for file in parameter.default)
    )
