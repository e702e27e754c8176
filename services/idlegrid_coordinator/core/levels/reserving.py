"""Reserving on an application's behalf: asking the book for what the planner wants, and settling for what there is."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import budgets
from idlegrid_coordinator.core.levels import level_events
from idlegrid_coordinator.core.levels.level import Level
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import routes
from idlegrid_model.booking import Granted, Wish, Wishes
from idlegrid_model.goals import Room
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.plans import Milestone
from idlegrid_model.prices import format_cost
from idlegrid_model.reservations import Declined, Reservation, ReservationState
from idlegrid_model.service_levels import name_groups
from idlegrid_model.units import format_duration
from idlegrid_model.words import count

_MOST_COUNTEROFFERS = 3
_ASKS_AGAIN_AFTER = 60.0


def is_waiting(level: Level) -> bool:
    return len(level.stored.wishes) > len(level.stored.granted)


def rooms(level: Level, now: datetime) -> list[Room]:
    """What it holds."""
    held = ((wish, level.stored.granted.get(wish.key)) for wish in level.stored.wishes)
    return [_room(wish, each, now) for wish, each in held if each is not None and each.end > now]


def wish_for(partition: Partition, application: Application, level: Level, wanted: list[Room]) -> None:
    now, budget = partition.now.wall, application.account.budget
    most = None if budget is None else max(0.0, budget - budgets.spent(partition, application))
    for room in wanted:
        end = now + timedelta(seconds=room.end)
        _add(level, Wish("", room.cpus, now, end, room.requirements, room.platforms, (room.group,), most), room, 0)
    send(partition, application, level)


def send(partition: Partition, application: Application, level: Level) -> None:
    _send(partition, application.id, application.owner, level.stored.wishes)


def forget_ended(partition: Partition, level: Level) -> None:
    for key in [key for key, each in level.stored.granted.items() if each.end <= partition.now.wall]:
        _drop(level, key)


def release(partition: Partition, application: Application, level: Level) -> None:
    """Should the book not hear this, it tells of them again on its tick."""
    if level.stored.wishes:
        for each in level.stored.granted.values():
            _charge(partition, application, each, until=partition.now.wall)
        for wish in list(level.stored.wishes):
            _drop(level, wish.key)
        send(partition, application, level)


def on_granted(partition: Partition, message: Granted) -> Application | None:
    """Returns the application, if what it can count on has changed."""
    application = partition.applications.get(message.application)
    level = application.level if application else None
    wishes = list(level.stored.wishes) if level else []
    keys = {wish.key for wish in wishes}
    has_unwanted = any(each.state.is_binding and key not in keys for key, each in message.reservations.items())
    if application is None or level is None:
        if has_unwanted:
            _send(partition, message.application, message.owner, [])
        return None
    has_changed = False
    for wish in wishes:
        if (reservation := message.reservations.get(wish.key)) is not None:
            has_changed |= _on_reservation(partition, application, level, wish, reservation)
        elif wish.key in message.declined and wish.key not in level.stored.granted:
            _on_declined(partition, application, level, wish, message.declined[wish.key])
            has_changed = True
    if has_unwanted or any(wish.key not in keys for wish in level.stored.wishes):
        send(partition, application, level)
    return application if has_changed and not is_waiting(level) else None


def _on_reservation(partition: Partition, application: Application, level: Level, wish: Wish, got: Reservation) -> bool:
    if got.state is ReservationState.CANCELLED:
        _charge(partition, application, got, until=got.cancelled or partition.now.wall)
        _drop(level, wish.key)
        level.show(reserve=False)
        say(partition, application, Milestone.NOT_RESERVED, f"reservation {got.id} was cancelled, so no more are made")
        return True
    if wish.key in level.stored.granted:
        return False
    level.stored.granted[wish.key] = got
    level.is_stored, level.is_afresh = False, True
    level.show(reservations=[each.id for each in level.stored.granted.values()])
    _charge(partition, application, got, until=got.end)
    wanted, _ = level.haggling.pop(wish.key, (None, 0))
    say(partition, application, Milestone.RESERVED, _describe(wish, got, wanted, partition.now.wall))
    return True


def _on_declined(partition: Partition, application: Application, level: Level, wish: Wish, declined: Declined) -> None:
    room, tries = level.haggling.get(wish.key, (None, 0))
    _drop(level, wish.key)
    level.refused |= dict.fromkeys(wish.groups or (), partition.now.monotonic + _ASKS_AGAIN_AFTER)
    deadline = level.view and level.view.deadline
    if room and deadline and tries < _MOST_COUNTEROFFERS and (other := settle(wish, declined, room, deadline)):
        _add(level, other, room, tries + 1)
    elif not any(each.groups == wish.groups for each in level.stored.wishes):
        message = f"nothing could be reserved on {name_groups(wish.groups)}: {declined.message}"
        say(partition, application, Milestone.NOT_RESERVED, message, about=declined.reason + str(wish.groups))


def settle(wish: Wish, declined: Declined, room: Room, deadline: datetime) -> Wish | None:
    """The next best: all the CPUs later, if that is still in time; or else fewer now; or else any start in time."""
    later = [each for each in declined.alternatives if wish.start < each.start < deadline]
    moved = [replace(wish, start=each.start, end=each.end) for each in later[:1]]
    if moved and moved[0].end <= deadline:
        return moved[0]
    if room.fewest_cpus <= declined.most_cpus < wish.cpus:
        return replace(wish, cpus=declined.most_cpus)
    if declined.reason == "no-workers" and wish.requirements is not None:
        # They may speak of the job, which a reservation knows nothing of.
        return replace(wish, requirements=None)
    return moved[0] if moved else None


def say(partition: Partition, application: Application, event: Milestone, message: str, about: str = "") -> None:
    """A refusal is told once, however often it is met."""
    level = application.level
    assert level is not None
    if about not in level.refusals:
        level.refusals |= {about} if about else set()
        level_events.record(partition, application, event, message)
        if event is Milestone.RESERVED or not level.stored.granted:
            level.show(reserving=message)


def _describe(wish: Wish, got: Reservation, wanted: Room | None, now: datetime) -> str:
    fewer = f" of the {wanted.cpus:,} wanted" if wanted and got.cpus < wanted.cpus else ""
    wait = round((got.start - now).total_seconds())
    start = f", starting in {format_duration(wait)}" if wait > 0 else ""
    length = format_duration(round((got.end - got.start).total_seconds()))
    what = f"{count(got.cpus, 'CPU')}{fewer} on {name_groups(wish.groups)}"
    return f"reservation {got.id} has {what} for {length}{start}, at a price of up to {format_cost(got.price)}"


def _room(wish: Wish, got: Reservation, now: datetime) -> Room:
    start, end = (max(0.0, (moment - now).total_seconds()) for moment in (got.start, got.end))
    return Room((wish.groups or (None,))[0], got.cpus, start, end, got.price / (got.end - got.start).total_seconds())


def _charge(partition: Partition, application: Application, got: Reservation, until: datetime) -> None:
    end = min(max(got.start, until), got.end)
    budgets.on_reserved(
        partition, application, got.id, got.start, end, got.price * ((end - got.start) / (got.end - got.start))
    )


def _add(level: Level, wish: Wish, room: Room, tries: int) -> None:
    level.stored.keys += 1
    level.stored.wishes.append(replace(wish, key=(key := str(level.stored.keys))))
    level.haggling[key], level.is_stored = (room, tries), False


def _drop(level: Level, key: str) -> None:
    level.stored.wishes = [wish for wish in level.stored.wishes if wish.key != key]
    level.stored.granted.pop(key, None)
    level.haggling.pop(key, None)
    level.is_stored = False
    level.show(reservations=[each.id for each in level.stored.granted.values()])


def _send(partition: Partition, application: int, owner: str, wishes: list[Wish]) -> None:
    version = partition.next_version()
    partition.send(routes.partition(GRID_PARTITION), Wishes(application, owner, version, list(wishes)))
