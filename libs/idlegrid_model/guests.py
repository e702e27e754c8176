"""What a host makes of a shape that a bridge names. Nothing in it is trusted."""

from idlegrid_model.ads import JOB_ATTRIBUTES
from idlegrid_model.bridges import Room
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.expressions import check_attributes, check_expression
from idlegrid_model.limits import KIB, MAX_CPUS, MAX_GPUS, MAX_RANKS, bounded_priority
from idlegrid_model.names import check_group_name, check_user_name
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.tokens import Caller, Role

MAX_HOPS = 4
"""A flock's bridge, and three levels of masters."""

_CHARACTERS_A_QUERY = 256 * KIB
_LONGEST_CAUSE = 500
_MOST_JOBS = 1_000_000
_MOST_BYTES = 1 << 60
_MOST_NAMES = 50
_LONGEST_PLATFORM = 1000

# A worker checks the signature itself, so a false claim gains nothing.
_NOT_THE_GUESTS = {name: key for name, key in JOB_ATTRIBUTES.items() if name != "SignedBy"}


Asked = list[tuple[int, Shape, int]]


def screened(shapes: Asked, caller: Caller) -> tuple[Asked, list[Room]]:
    """Those that the scheduler is to be asked about, and the answers for the rest."""
    passed, answered, characters = Asked(), list[Room](), 0
    for key, shape, count in shapes:
        if characters > _CHARACTERS_A_QUERY:
            cause = "the host reads its expressions once the jobs that are ahead of it have gone"
            answered.append(Room(key, obstacle=Obstacle.BUSY, message=cause))
            continue
        try:
            passed.append((key, hosted_shape(shape, caller), max(0, min(count, _MOST_JOBS))))
        except (InvalidError, ForbiddenError) as error:
            cause = f"the host cannot take it: {str(error).splitlines()[0][:_LONGEST_CAUSE]}"
            answered.append(Room(key, obstacle=Obstacle.REFUSED, message=cause))
        characters += shape.characters if shape.characters <= _CHARACTERS_A_QUERY else 0
    return passed, answered


def hosted_shape(shape: Shape, caller: Caller) -> Shape:
    """The same jobs as the caller's guests, without what has meaning only at their home."""
    guest = _checked_guest(shape.guest, caller)
    if shape.needs_fuse or not shape.bridgeable:
        raise InvalidError("it can run only on its own grid's workers")
    _check_amounts(shape)
    _check_texts(shape)
    return Shape(
        owner=caller.user,
        priority=bounded_priority(shape.priority),
        cpus=shape.cpus,
        memory=shape.memory,
        gpus=shape.gpus,
        disk=shape.disk,
        ranks=shape.ranks,
        input_bytes=shape.input_bytes,
        timeout=shape.timeout,
        platforms=shape.platforms,
        needs_bash=shape.needs_bash,
        needs_container=shape.needs_container,
        needs_apptainer=shape.needs_apptainer,
        needs_network=shape.needs_network,
        prefers_criu=shape.prefers_criu,
        checkpoint_platform=shape.checkpoint_platform,
        requirements=shape.requirements,
        rank=shape.rank,
        attr=shape.attr,
        shunned=() if guest.flocked else shape.shunned,
        flocks=False,
        guest=guest,
    )


def _checked_guest(guest: Guest | None, caller: Caller) -> Guest:
    if guest is None:
        raise InvalidError("its shape does not say whose guest it is")
    if not 1 <= guest.hops <= MAX_HOPS:
        raise InvalidError(f"a job may cross {MAX_HOPS} bridges at most")
    check_user_name(guest.owner)
    if guest.flocked and guest.sponsor is None:
        return Guest(guest.owner, flocked=True, hops=guest.hops)
    if caller.role is not Role.ADMIN:
        raise ForbiddenError("only an administrator's token may bring jobs under other users' names")
    if len(guest.groups) > _MOST_NAMES:
        raise InvalidError(f"a user belongs to {_MOST_NAMES} groups at most")
    for name in guest.groups:
        check_group_name(name)
    if guest.sponsor is not None:
        check_user_name(guest.sponsor)
    return guest


def _check_amounts(shape: Shape) -> None:
    bounds = {"cpus": (1, MAX_CPUS), "gpus": (0, MAX_GPUS), "ranks": (0, MAX_RANKS)}
    bounds |= dict.fromkeys(("memory", "disk", "input_bytes", "timeout"), (0, _MOST_BYTES))
    for name, (least, most) in bounds.items():
        if (amount := getattr(shape, name)) is not None and not least <= amount <= most:
            raise InvalidError(f"its {name} must be from {least} to {most:,}")


def _check_texts(shape: Shape) -> None:
    if shape.characters > _CHARACTERS_A_QUERY:
        raise InvalidError(f"a guest's expressions may have {_CHARACTERS_A_QUERY:,} characters in all")
    platforms = (*(shape.platforms or ()), shape.checkpoint_platform or "")
    if len(platforms) > _MOST_NAMES or max(map(len, platforms)) > _LONGEST_PLATFORM:
        raise InvalidError("its platforms are too many, or too long")
    for what, text in (("requirements", shape.requirements), ("rank", shape.rank)):
        if text is not None:
            check_expression(text, what)
    if len(attr := dict(shape.attr)) < len(shape.attr):
        raise InvalidError("it has an attribute twice")
    check_attributes(attr, _NOT_THE_GUESTS)
