"""top."""

import shutil

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json
from idlegrid.cli._screen import has_screen
from idlegrid.cli._using.top.frame import frame
from idlegrid.cli._using.top.snapshots import Snapshots
from idlegrid_model.errors import InvalidError
from idlegrid_model.units import parse_duration

_WIDTH_IN_A_PIPE = 120


@click.command(epilog=examples("idlegrid top", "idlegrid top --period 24h --once   # one frame, which stays"))
@click.option("--period", default="15m", metavar="DURATION", show_default=True, help="How far back the figures go.")
@click.option("--every", default="2s", metavar="DURATION", show_default=True, help="How often to ask the grid.")
@click.option("--once", is_flag=True, help="Print one frame and end, as it does when the output is no terminal.")
@json_option
@local_option
def top(period: str, every: str, once: bool, as_json: bool, local: bool) -> None:
    """Watch the grid's workers, queue, throughput, users and active applications, until q or Ctrl-C.

    Only an administrator sees other users and their applications.
    """
    if not 1 <= (seconds := parse_duration(every)) <= 3600:
        raise InvalidError(f"--every must be from 1s to 1h, not {every}")
    snapshots = Snapshots(connect(local), period)
    first, _ = snapshots.latest()
    if as_json:
        print_json(first)
    elif once or not has_screen():
        print("\n".join(frame(first, shutil.get_terminal_size((_WIDTH_IN_A_PIPE, 24)).columns)))
    else:
        _watch(snapshots, seconds)


def _watch(snapshots: Snapshots, seconds: float) -> None:
    from idlegrid.cli._using.top.screen import show_until_quit

    def picture(width: int, height: int) -> list[str]:
        snapshot, trouble = snapshots.latest()
        return frame(snapshot, width, height, trouble)

    with snapshots.refreshing(seconds):
        show_until_quit(picture)
