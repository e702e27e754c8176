"""reservation request, confirm, list, show and cancel."""

from datetime import datetime
from typing import Any

import click

from idlegrid._errors import DeclinedError
from idlegrid.cli._examples import examples
from idlegrid.cli._exits import NOT_SUCCEEDED
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import in_local_time, print_fields, print_json, print_json_list, print_table, say
from idlegrid_model.errors import InvalidError
from idlegrid_model.prices import format_cost
from idlegrid_model.reservations import HELD_FOR, Declined, Reservation, ReservationState
from idlegrid_model.units import format_duration
from idlegrid_model.words import count, shortened

_OPTIONS = {"duration": "--for", "max_price": "--max-price"} | {
    key: f"--{key}" for key in ("cpus", "start", "hold", "requirements")
}


@click.group(
    epilog=examples("idlegrid reservation request --cpus 64 --start 18:00 --for 2h", "idlegrid reservation confirm 7")
)
def reservation() -> None:
    """CPUs at an agreed time and price, for jobs with --reservation."""


@reservation.command(
    epilog=examples(
        "idlegrid reservation request --cpus 64 --start +10m --for 2h",
        "idlegrid reservation request --cpus 8 --start 18:30 --for 1h --requirements 'Gpus > 0' --confirm",
    )
)
@click.option("--cpus", type=int, required=True, metavar="N", help="How many, on any of the workers that match.")
@click.option("--start", required=True, metavar="TIME|now", help="+10m, a local time such as 18:30, or RFC 3339.")
@click.option("--for", "duration", required=True, metavar="DURATION", help="How long, such as 90s, 10m or 2h.")
@click.option("--requirements", metavar="EXPR", help="A ClassAd expression that the workers must satisfy.")
@click.option("--group", metavar="A,B", help="Only workers of these groups.")
@click.option("--max-price", type=float, metavar="AMOUNT", help="Take no dearer offer.")
@click.option("--hold", default=f"{HELD_FOR}s", metavar="DURATION", help=f"How long the offer lasts; {HELD_FOR}s.")
@click.option("--confirm", is_flag=True, help="Confirm the offer at once.")
@json_option
@local_option
def request(group: str | None, as_json: bool, local: bool, **options: Any) -> None:
    """Ask for CPUs, and get a priced offer. If the time is not possible, exit 1 with the nearest that are."""
    try:
        offer = connect(local).reservations.request(groups=group, **options)
    except DeclinedError as error:
        _print_declined(error.args[0], as_json)
        raise click.exceptions.Exit(NOT_SUCCEEDED) from None
    except InvalidError as error:
        key, _, cause = str(error).partition(": ")
        if key in _OPTIONS:
            raise InvalidError(f"{_OPTIONS[key]}: {cause}") from None
        raise
    _print(offer, as_json)
    if offer.expires_in is not None and not as_json:
        seconds = format_duration(round(offer.expires_in))
        say(f"it is held for {seconds}; `idlegrid reservation confirm {offer.id}` makes it binding")


@reservation.command(epilog=examples("idlegrid reservation confirm 7"))
@click.argument("id")
@json_option
@local_option
def confirm(id: str, as_json: bool, local: bool) -> None:
    """Make an offer binding. Its price is then charged as its time passes, used or not."""
    _print(connect(local).reservations.confirm(id), as_json)


@reservation.command(epilog=examples("idlegrid reservation cancel 7"))
@click.argument("id")
@json_option
@local_option
def cancel(id: str, as_json: bool, local: bool) -> None:
    """Give up an offer or a reservation. Before its start that is free. Its jobs become ordinary ones."""
    _print(connect(local).reservations.cancel(id), as_json)


@reservation.command(epilog=examples("idlegrid reservation show 7"))
@click.argument("id")
@json_option
@local_option
def show(id: str, as_json: bool, local: bool) -> None:
    """Show one offer or reservation."""
    _print(connect(local).reservations.get(id), as_json)


@reservation.command("list", epilog=examples("idlegrid reservation list --current"))
@click.option("--user", metavar="NAME", help="Only this user's.")
@click.option("--current", is_flag=True, help="Leave out those that have ended, lapsed or been cancelled.")
@json_option
@local_option
def list_reservations(user: str | None, current: bool, as_json: bool, local: bool) -> None:
    """List your offers and reservations, with those that are over last. An administrator sees everyone's."""
    listed = connect(local).reservations.list(user=user, current=current)
    if as_json:
        print_json_list(listed)
        return
    listed.sort(key=lambda each: (not each.state.holds_capacity, each.state is ReservationState.LAPSED))
    print_table(("ID", "STATE", "OWNER", "CPUS", "START", "END", "PRICE", "CHARGED", "NOTE"), map(_row, listed))
    for each in listed:
        if each.at_risk:
            say(f"warning: {each.id} is at risk: {each.at_risk}")


def _row(each: Reservation) -> tuple[object, ...]:
    notes = (
        each.at_risk and "at risk",
        each.expires_in is not None and f"lapses in {format_duration(round(each.expires_in))}",
        each.application and f"for application {each.application}",
        each.groups and _groups(each),
        each.requirements and shortened(each.requirements),
    )
    note = "; ".join(each for each in notes if isinstance(each, str))
    return (
        each.id,
        each.state,
        each.owner,
        each.cpus,
        each.start,
        each.end,
        format_cost(each.price),
        _charged(each),
        note,
    )


def _charged(each: Reservation) -> str | None:
    return format_cost(each.charged) if each.charged or not each.state.holds_capacity else None


def _print(each: Reservation, as_json: bool) -> None:
    if as_json:
        print_json(each)
        return
    print_fields(
        {
            "id": each.id,
            "state": each.state,
            "owner": each.owner,
            "cpus": each.cpus,
            "start": each.start,
            "end": each.end,
            "price": format_cost(each.price),
            "charged": _charged(each),
            "requirements": each.requirements,
            "platforms": ", ".join(each.platforms or ()),
            "groups": _groups(each),
            "application": each.application,
            "lapses": each.expires if each.state is ReservationState.OFFERED else None,
            "at risk": each.at_risk and in_local_time(each.at_risk),
        }
    )


def _print_declined(declined: Declined, as_json: bool) -> None:
    fewer = f"; so {count(declined.most_cpus, 'CPU')} could be had then" * (0 < declined.most_cpus < declined.cpus)
    say(f"cannot reserve {count(declined.cpus, 'CPU')}: {declined.message}{fewer}")
    if as_json:
        print_json(declined)
    elif declined.alternatives:
        print("the nearest times that are possible:")
        rows = ((_typed(each.start), _typed(each.end), format_cost(each.price)) for each in declined.alternatives)
        print_table(("START", "END", "PRICE"), rows)


def _typed(moment: datetime) -> str:
    """One word that --start takes, and that stays clear when the clocks go back."""
    return moment.astimezone().isoformat(timespec="seconds")


def _groups(each: Reservation) -> str:
    return ", ".join(group or "no group" for group in each.groups or ())
