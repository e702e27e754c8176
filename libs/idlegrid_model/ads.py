"""Jobs and workers as ClassAds. Whatever decides where a job may run is a clause here, and so can be explained."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from idlegrid_classad import ClassAd, Expression, Reference, Scope, parse
from idlegrid_classad.syntax import Binary, Call, Literal, Logical, Unary
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.platforms import WASM
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.protocol import Ad, Capacity
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.timing import IMAGE_WAITS
from idlegrid_model.words import listing

JOB_ATTRIBUTES = {
    "Owner": None,
    "UserGroups": None,
    "Guest": None,
    "RemoteOwner": None,
    "InputSize": None,
    "SignedBy": "sign",
    "Volunteers": "volunteers",
    "RequestCpus": "cpus",
    "RequestMemory": "memory",
    "RequestGpus": "gpus",
    "RequestDisk": "disk",
    "JobPrio": "priority",
    "Timeout": "timeout",
    "Requirements": "requirements",
    "Rank": "rank",
}
"""What the grid sets and `attr` cannot, each with the step's key that decides it, if one does."""

WORKER_ATTRIBUTES = {
    "Name": "name",
    "WorkerGroup": "group",
    "Cpus": "cpus",
    "Memory": "memory",
    "Gpus": "gpus",
    "Disk": "disk",
    "Platform": None,
    "HasBash": None,
    "HasWasm": None,
    "IsVolunteer": None,
    "HasContainer": None,
    "HasApptainer": None,
    "AllowsNetwork": None,
    "AllowsPromotion": None,
    "AllowsRecruitment": None,
    "Sandbox": "sandbox",
    "HasCriu": None,
    "HasFuse": None,
    "CheckpointPlatform": None,
    "PythonVersions": None,
}
"""Likewise for a worker, with its options."""

_SYSTEMS = {"linux": "LINUX", "windows": "WINDOWS", "macos": "macOS", "freebsd": "FREEBSD"}
_PROCESSORS = {"x86_64": "X86_64", "x86": "INTEL"}

_ENOUGH_CPUS = parse("TARGET.Cpus >= MY.RequestCpus")
_ENOUGH_MEMORY = parse("TARGET.Memory >= MY.RequestMemory")
_ENOUGH_GPUS = parse("TARGET.Gpus >= MY.RequestGpus")
_ENOUGH_DISK = parse("TARGET.Disk >= MY.RequestDisk + MY.InputSize")
_HAS_BASH = parse("TARGET.HasBash")
_IS_LINUX = parse('TARGET.OpSys == "LINUX"')
_HAS_CONTAINER = parse("TARGET.HasContainer")
_HAS_APPTAINER = parse("TARGET.HasApptainer")
_ALLOWS_NETWORK = parse("TARGET.AllowsNetwork")
_HAS_FUSE = parse("TARGET.HasFuse")
_HAS_CRIU = parse("TARGET.HasCriu")
_HAS_WASM = parse("TARGET.HasWasm")
_FOR_VOLUNTEERS = parse("TARGET.Volunteers")

# A party's own rank is kept within half of this, so that it cannot outbid what the grid or a group prefers.
_PREFERENCE = 1e12
_OWN_RANK = (
    "(isInteger(MY.Rank) || isReal(MY.Rank) || isBoolean(MY.Rank)"
    " ? (real(MY.Rank) > 4e11 ? 4e11 : real(MY.Rank) > -4e11 ? real(MY.Rank) : -4e11) : 0)"
)

# Each is explained by itself, so a long tail of them is kept as one.
_MOST_CONDITIONS = 40


class Condition(NamedTuple):
    expression: Expression
    obstacle: Obstacle
    """What stands in the way where it does not hold."""

    source: str
    meaning: str | None = None


class Party(NamedTuple):
    """One side of a match."""

    ad: ClassAd
    conditions: tuple[Condition, ...]
    rank: Expression | None

    @property
    def clauses(self) -> tuple[Expression, ...]:
        return tuple(condition.expression for condition in self.conditions)


def job_party(shape: Shape, user_groups: Sequence[str] = ()) -> Party:
    ad = job_ad(shape, user_groups)
    asked = [
        (True, _ENOUGH_CPUS, Obstacle.CPUS),
        (shape.memory, _ENOUGH_MEMORY, Obstacle.MEMORY),
        (shape.gpus, _ENOUGH_GPUS, Obstacle.GPUS),
        (shape.disk or shape.input_bytes, _ENOUGH_DISK, Obstacle.DISK),
        (shape.platforms, _runs_one_of(shape.platforms or ()), Obstacle.PLATFORM),
        (shape.needs_bash, _HAS_BASH, Obstacle.PLATFORM),
        (shape.shunned, Expression(Unary("!", _among("identicalMember", "Name", shape.shunned))), Obstacle.UNAVAILABLE),
    ]
    conditions = [Condition(clause, obstacle, "the grid") for applies, clause, obstacle in asked if applies]
    conditions += _facilities(shape)
    return Party(ad, (*conditions, *_own_conditions(ad, Obstacle.REQUIREMENTS)), _job_rank(shape, ad))


def _runs_one_of(platforms: Sequence[str]) -> Expression:
    native = _among("member", "Platform", [each for each in platforms if each != WASM])
    if WASM not in platforms:
        return Expression(native)
    return Expression(Logical("||", (native, _HAS_WASM.node))) if len(platforms) > 1 else _HAS_WASM


def _facilities(shape: Shape) -> Iterator[Condition]:
    """The conditions that mean the same whatever is on offer."""

    def asked(clause: Expression, obstacle: Obstacle, meaning: str) -> Condition:
        return Condition(clause, obstacle, "the grid", meaning)

    if shape.needs_container:
        yield asked(_IS_LINUX, Obstacle.PLATFORM, "it has an image, which needs a Linux worker")
    if shape.ranks:
        yield asked(_IS_LINUX, Obstacle.PLATFORM, "it is an MPI job, which needs Linux workers")
    if shape.needs_apptainer:
        yield asked(_HAS_APPTAINER, Obstacle.CONTAINER, "its image is a SIF file or a folder, which needs Apptainer")
    if shape.needs_container:
        yield asked(_HAS_CONTAINER, Obstacle.CONTAINER, "it has an image, which needs Apptainer, Podman or Docker")
    if shape.needs_network:
        yield asked(_ALLOWS_NETWORK, Obstacle.NETWORK, "it asks for the network, which a worker's policy must allow")
    if shape.needs_fuse:
        yield asked(_HAS_FUSE, Obstacle.MOUNT, "it has a mount, which needs a Linux worker that can use FUSE")
    if shape.groups is not None:
        yield asked(_in_groups(shape.groups), Obstacle.SERVICE_LEVEL, _meaning_of_groups(shape.groups))
    if shape.voters:
        other = Expression(Unary("!", _among("identicalMember", "Name", shape.voters)))
        yield asked(other, Obstacle.QUORUM, f"its quorum needs a machine other than {listing(shape.voters)}")
    if shape.checkpoint_platform is not None:
        alike = Binary("=?=", Reference("CheckpointPlatform", Scope.TARGET), Literal(shape.checkpoint_platform))
        meaning = (
            "it waits for a worker that can restore its process image,"
            f" and after {IMAGE_WAITS / 60:g} minutes may start over on any"
        )
        yield asked(Expression(alike), Obstacle.CHECKPOINT, meaning)


def _in_groups(groups: Sequence[str | None]) -> Expression:
    named = ("undefined" if group is None else Expression.of(group) for group in groups)
    return parse(" || ".join(f"TARGET.WorkerGroup =?= {group}" for group in named) or "false")


def _meaning_of_groups(groups: Sequence[str | None]) -> str:
    if not groups:
        return "the workers for its deadline or budget are being chosen"
    names = ["no group" if group is None else f"the group {group}" for group in groups]
    return f"its deadline or budget keeps it to workers of {listing(names, 'or')}"


def _job_rank(shape: Shape, ad: ClassAd) -> Expression | None:
    if not shape.prefers_criu:
        return ad.get("Rank")
    return _HAS_CRIU if shape.rank is None else parse(f"({_HAS_CRIU} =?= true ? {_PREFERENCE} : 0) + {_OWN_RANK}")


def job_ad(shape: Shape, user_groups: Sequence[str] | None = ()) -> ClassAd:
    """`user_groups` is None where they are not known."""
    texts = {"Requirements": shape.requirements, "Rank": shape.rank}
    own = ClassAd({name: parse(text) for name, text in (*shape.attr, *texts.items()) if text is not None})
    owner, guest = shape.owner, shape.guest
    if guest is not None and (known_above := guest.sponsor if guest.flocked else guest.owner):
        owner, user_groups = known_above, guest.groups
    return own | ClassAd(
        {
            "Owner": owner,
            "UserGroups": None if user_groups is None else tuple(user_groups),
            "Guest": shape.has_flocked,
            "RemoteOwner": guest.owner if guest is not None and guest.flocked else None,
            # A stranger must not vote once at a guest's home, and again here as its bridge.
            "Volunteers": shape.volunteers and guest is None,
            "RequestCpus": shape.cpus,
            "RequestMemory": _in_units(shape.memory, MIB),
            "RequestGpus": shape.gpus,
            "RequestDisk": _in_units(shape.disk, KIB),
            "InputSize": _in_units(shape.input_bytes, KIB),
            "JobPrio": shape.priority,
            "Timeout": shape.timeout,
        }
    )


def worker_party(ad: Ad, capacity: Capacity, group: GroupPolicy | None = None) -> Party:
    """Raises ClassAdSyntaxError if one of the worker's own expressions is not one."""
    classad = _worker_ad(ad, capacity, group)
    conditions = [
        each._replace(source="the policy's START") if str(each.expression) in ad.start_clauses else each
        for each in _own_conditions(classad, Obstacle.REFUSED)
    ]
    if ad.only_user is not None:
        only_user = Expression(Binary("=?=", Reference("Owner", Scope.TARGET), Literal(ad.only_user)))
        conditions.append(Condition(only_user, Obstacle.REFUSED, "--only-user"))
    if ad.platform == WASM:
        meaning = "it is a volunteer's browser, which gets only this grid's jobs that are submitted with --volunteers"
        conditions.append(Condition(_FOR_VOLUNTEERS, Obstacle.REFUSED, "the grid", meaning))
    if ad.signed_by:
        lists = (Reference("SignedBy", Scope.TARGET), Literal(",".join(ad.signed_by)))
        is_signed = Expression(Binary("=?=", Call("stringListsIntersect", lists), Literal(True)))
        meaning = "it takes only jobs that are signed, and under an authority that its policy names"
        conditions.append(Condition(is_signed, Obstacle.REFUSED, "the policy's signed_by", meaning))
    if group is not None and group.allowed is not None:
        allowed = parse(" || ".join(map(_is_member, group.allowed)) or "false")
        meaning = f"only users in {listing(group.allowed, 'or')} are allowed" if group.allowed else "nobody is allowed"
        conditions.append(Condition(allowed, Obstacle.REFUSED, f"the group {ad.group}", meaning))
    rank = _group_rank(group.preferred) if group is not None and group.preferred else classad.get("Rank")
    return Party(classad, tuple(conditions), rank)


def _worker_ad(ad: Ad, capacity: Capacity, group: GroupPolicy | None) -> ClassAd:
    system, _, processor = ad.platform.partition("-")
    disk = capacity.disk if group is None or group.disk is None else min(capacity.disk, group.disk)
    detected = {
        "Machine": ad.name,
        "OpSys": _SYSTEMS.get(system, system),
        "Arch": _PROCESSORS.get(processor, processor),
        **ad.attributes,
        **capacity.readings,
    }
    fixed: Mapping[str, bool | int | str | None] = {
        "Name": ad.name,
        "WorkerGroup": ad.group,
        "Cpus": ad.cpus,
        "Memory": ad.memory // MIB,
        "Gpus": ad.gpus,
        "Disk": disk // KIB,
        "Platform": ad.platform,
        "HasBash": ad.has_bash,
    }
    return ClassAd({**detected, **{name: parse(text) for name, text in ad.attr.items()}}) | ClassAd(fixed)


def _own_conditions(ad: ClassAd, obstacle: Obstacle) -> list[Condition]:
    clauses = list(ad["Requirements"].clauses()) if "Requirements" in ad else []
    if len(clauses) > _MOST_CONDITIONS:
        tail = tuple(clause.node for clause in clauses[_MOST_CONDITIONS - 1 :])
        clauses[_MOST_CONDITIONS - 1 :] = [Expression(Logical("&&", tail))]
    return [Condition(clause, obstacle, "Requirements") for clause in clauses]


def _among(function: str, attribute: str, texts: Sequence[str] | None) -> Call:
    return Call(function, (Reference(attribute, Scope.TARGET), Expression.of(texts).node))


def _group_rank(preferred: Sequence[str]) -> Expression:
    scores = (f"{_is_member(name)} ? {len(preferred) - at} : 0" for at, name in enumerate(preferred))
    return parse(f"max({{{', '.join(scores)}}}) * {_PREFERENCE} + {_OWN_RANK}")


def _is_member(group: str) -> str:
    return f"member({Expression.of(group)}, TARGET.UserGroups)"


def _in_units(size: int, unit: int) -> int:
    return -(-size // unit)
