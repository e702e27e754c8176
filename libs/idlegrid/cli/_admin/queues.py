"""queues list, peek, replay and purge."""

import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime

import click
import msgspec

from idlegrid.cli._examples import examples
from idlegrid.cli._options import as_it_is_option, grid_as_it_is, json_option, yes_option
from idlegrid.cli._output import confirm, count, print_fields, print_json, print_json_list, printable, say, table_lines
from idlegrid.cli._screen import has_screen, screen
from idlegrid_model.errors import UnavailableError
from idlegrid_model.operations import MAX_PEEKED, ParkedMessage, QueueKind, QueueStatus
from idlegrid_model.units import format_size

_WATCH_SECONDS = 1.0

_queue_argument = click.argument("queue")
_oldest_option = click.option("-n", "--limit", type=click.IntRange(min=1), metavar="N", help="Only the oldest N.")


@click.group(epilog=examples("idlegrid queues list", "idlegrid queues peek parked"))
def queues() -> None:
    """The broker's queues, and the messages that could not be handled. For administrators.

    QUEUE is a parked queue: idlegrid.parked, or parked for short.
    """


@queues.command("list", epilog=examples("idlegrid queues list --watch"))
@click.option("-w", "--watch", is_flag=True, help="List them every second, until Ctrl-C; as JSON, a list to a line.")
@json_option
@as_it_is_option
def list_queues(watch: bool, as_json: bool, local: bool) -> None:
    """List the queues, with their depths and consumers."""
    admin = grid_as_it_is(local).admin
    if watch:
        _watch(admin.queues, as_json)
    elif as_json:
        print_json_list(admin.queues())
    else:
        print(*_queue_lines(admin.queues()), sep="\n")


@queues.command(epilog=examples("idlegrid queues peek parked -n 5"))
@_queue_argument
@click.option(
    "-n", "--limit", type=click.IntRange(1, MAX_PEEKED), default=20, metavar="N", help="The oldest N, not 20."
)
@json_option
@as_it_is_option
def peek(queue: str, limit: int, as_json: bool, local: bool) -> None:
    """Show parked messages, oldest first, with why and when each died. They stay as they are."""
    messages = grid_as_it_is(local).admin.peek(queue, limit=limit)
    if as_json:
        print_json_list(messages)
        return
    for message in messages:
        _print_message(message)
    if not messages:
        say("nothing is parked")
    elif len(messages) == limit:
        say(f"there may be more; --limit shows up to {MAX_PEEKED}, and `idlegrid queues list` counts them")


@queues.command(epilog=examples("idlegrid queues replay parked"))
@_queue_argument
@_oldest_option
@json_option
@as_it_is_option
def replay(queue: str, limit: int | None, as_json: bool, local: bool) -> None:
    """Send parked messages back to the queues that they came from. Any that fails again is parked again."""
    cleared = grid_as_it_is(local).admin.replay(queue, limit=limit)
    if as_json:
        print_json(cleared)
    else:
        print(f"replayed {count(cleared.messages, 'message')}")
    if cleared.kept:
        say(f"warning: kept {count(cleared.kept, 'message')} parked, at the back, for lack of a queue to go to")


@queues.command(epilog=examples("idlegrid queues purge parked -n 1"))
@_queue_argument
@_oldest_option
@yes_option
@json_option
@as_it_is_option
def purge(queue: str, limit: int | None, yes: bool, as_json: bool, local: bool) -> None:
    """Destroy parked messages."""
    admin = grid_as_it_is(local).admin
    if not yes:
        # Purging none checks the name. Whatever is parked while the question is open is spared.
        admin.purge(queue, limit=0)
        depth = sum(each.messages for each in admin.queues() if each.kind is QueueKind.PARKED)
        limit = min(limit or depth, depth)
        confirm(f"Destroy {count(limit, 'parked message')}?", yes=not limit)
    cleared = admin.purge(queue, limit=limit)
    if as_json:
        print_json(cleared)
    else:
        print(f"purged {count(cleared.messages, 'message')}")


def _watch(look: Callable[[], list[QueueStatus]], as_json: bool) -> None:
    if has_screen() and not as_json:
        with screen() as show:
            for found in _every_second(look):
                show(_timed_lines(found).copy)
    else:
        for found in _every_second(look):
            print_json(found) if as_json else print(*_timed_lines(found), sep="\n")
            sys.stdout.flush()


def _every_second(look: Callable[[], list[QueueStatus]]) -> Iterator[list[QueueStatus]]:
    while True:
        try:
            yield look()
        except UnavailableError as error:
            say(f"warning: {error}")
        time.sleep(_WATCH_SECONDS)


def _timed_lines(found: list[QueueStatus]) -> list[str]:
    return [f"{datetime.now():%H:%M:%S}", *_queue_lines(found)]


def _queue_lines(found: list[QueueStatus]) -> Iterator[str]:
    return table_lines(("NAME", "KIND", "DEAD LETTERS", "MESSAGES", "UNACKED", "CONSUMERS"), map(_queue_row, found))


def _queue_row(queue: QueueStatus) -> tuple[object, ...]:
    figures = queue.messages, queue.unacknowledged, queue.consumers
    kind = queue.kind if queue.available else f"{queue.kind}, unavailable"
    return queue.name, kind, "yes" * queue.dead_letter, *figures


def _print_message(message: ParkedMessage) -> None:
    print(printable(f"{message.position}. {message.type or 'no type'}, {format_size(message.bytes)}"))
    print_fields({"from": message.queue, "died": message.died, "cause": message.cause, "note": message.note})
    body = message.text if message.note else msgspec.json.format(msgspec.json.encode(message.body)).decode()
    # Indented, so that no line of a body can pass for a field.
    print(*(f"    {printable(line)}" for line in (body or "").split("\n")), "", sep="\n")
