"""python -m tests.compatibility"""

import click

from idlegrid_model import VERSION
from tests.compatibility import snapshots
from tests.compatibility.surface import present_facts

_replace_option = click.option("--replace", is_flag=True, help="Write it anew. Only for a release that is unpublished.")


@click.group()
def main():
    """Record what releases promise."""


@main.command()
def record_additions():
    """Add the new facts to promised/next."""
    for topic, facts in snapshots.record_additions(present_facts()).items():
        print(*(f"{topic}: {line}" for line in sorted(facts)), sep="\n")


@main.command()
@_replace_option
def snapshot_release(replace):
    """Write all of this version's facts to promised/VERSION."""
    snapshots.write_release(present_facts(), VERSION, replace=replace)


@main.command()
@_replace_option
def store_release(replace):
    """Run a grid of this version, and keep what it has stored in stored/VERSION."""
    from tests.compatibility.data_set import STORED
    from tests.compatibility.making import make

    if (STORED / VERSION).exists() and not replace:
        raise click.ClickException(f"{VERSION} has its data. Raise the version, or if it is unpublished, add --replace")
    make(STORED / VERSION)


if __name__ == "__main__":
    try:
        main()
    except snapshots.SnapshotError as error:
        raise SystemExit(str(error)) from None
