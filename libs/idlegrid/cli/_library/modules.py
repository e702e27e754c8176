"""module add, list and remove."""

from collections.abc import Sequence

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json_list, print_result, print_table, printable, say
from idlegrid_model.hosted import Hosted
from idlegrid_model.modules import Module


@click.group(epilog=examples("idlegrid module add align@2.1 build/linux", "idlegrid module list"))
def module() -> None:
    """Named, versioned programs with a build for each platform."""


@module.command(
    epilog=examples(
        "idlegrid module add align@2.1 align-windows.zip --platform windows-x86_64",
        "idlegrid module add pi pi.wasm",
        "idlegrid module add science --from requirements.txt --python 3.12",
    )
)
@click.argument("name", metavar="NAME[@VERSION]")
@click.argument("path", required=False)
@click.option("--from", "environment", metavar="FILE", help="An environment.yml or requirements.txt, in place of PATH.")
@click.option("--python", metavar="VERSION", help="With --from, the environment's Python, such as 3.12.")
@click.option(
    "--platform",
    metavar="PLATFORM",
    help="Where it runs, such as linux-x86_64 or wasm32-wasi; by default as here, or for a .wasm file the latter.",
)
@json_option
@local_option
def add(
    name: str,
    path: str | None,
    environment: str | None,
    python: str | None,
    platform: str | None,
    as_json: bool,
    local: bool,
) -> None:
    """Add a program, folder, archive or environment as a module's build for one platform."""
    from idlegrid._submission.modules import platform_of_build

    added = connect(local).add_module(name, path, platform=platform, environment=environment, python=python)
    say(f"added the build of {added.reference} for {platform_of_build(path, platform)}")
    print_result(added, added.reference, as_json)


@module.command("list", epilog=examples("idlegrid module list"))
@json_option
@local_option
def list_modules(as_json: bool, local: bool) -> None:
    """List every version of your modules, and of those shared with you."""
    modules = connect(local).modules()
    if as_json:
        print_json_list(modules)
    else:
        rows = (
            (each.name, each.version, ", ".join(each.builds), each.owner, each.created, each.shared_with)
            for each in modules
        )
        print_table(("NAME", "VERSION", "PLATFORMS", "OWNER", "CREATED", "SHARED WITH"), rows)


@module.command(epilog=examples("idlegrid module remove align@2.1"))
@click.argument("name", metavar="NAME[@VERSION]")
@json_option
@local_option
def remove(name: str, as_json: bool, local: bool) -> None:
    """Remove one version, or all of them."""
    print_removed(connect(local).remove_module(name), as_json)


def print_removed(removed: Sequence[Module | Hosted], as_json: bool) -> None:
    if as_json:
        print_json_list(removed)
    else:
        for each in removed:
            print(f"removed {printable(each.reference)}")
