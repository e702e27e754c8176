"""What operators set for users and for groups of workers."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from idlegrid_model.prices import PriceChange, Prices
from idlegrid_model.spec import Size
from idlegrid_model.tokens import UserName

GROUP_NAME = r"[a-z0-9][a-z0-9_.-]{0,63}"

GroupName = Annotated[str, Meta(pattern=f"^{GROUP_NAME}$", max_length=64)]
GroupNames = Annotated[list[GroupName], Meta(max_length=50)]
JobCount = Annotated[int, Meta(ge=0, le=1_000_000_000)]
Default = Literal["default"]
ReservedPart = Annotated[str, Meta(pattern=r"^(default|100%|[0-9]{1,2}(\.[0-9]{1,6})?%)$", examples=["50%", "default"])]


class GuestPolicy(Struct, kw_only=True):
    """For the jobs of other grids that flock to this one with a user's token."""

    allowed: bool = True
    users: Annotated[list[str], Meta(description="The other grid's users whose jobs may come; null is all")] | None = (
        None
    )
    groups: Annotated[list[str], Meta(description="The groups of workers that they may use; null is all")] | None = None
    requirements: Annotated[str, Meta(description="A ClassAd expression that their workers must meet")] | None = None
    max_running: Annotated[int, Meta(description="None starts while the user has so many jobs running")] | None = None


class GuestChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    allowed: bool | UnsetType = UNSET
    users: Annotated[list[UserName], Meta(max_length=1000)] | UnsetType | None = UNSET
    groups: GroupNames | UnsetType | None = UNSET
    requirements: Annotated[str, Meta(max_length=10_000, examples=["Memory >= 8192"])] | UnsetType | None = UNSET
    max_running: JobCount | UnsetType | None = UNSET


class UserPolicy(Struct, kw_only=True):
    weight: Annotated[float, Meta(description="Twice the weight gets twice the share")] = 1.0
    max_running: Annotated[int, Meta(description="The most jobs at once")] | None = None
    groups: Annotated[list[str], Meta(description="The groups of users that they belong to")] = []
    max_queued: Annotated[int | Default | None, Meta(description="The most jobs that have not ended")] = "default"
    max_stored: Annotated[int | Default | None, Meta(description="The most bytes in the warehouses")] = "default"
    max_reserved: Annotated[int | str | None, Meta(description="The most CPUs reserved at once, or a percentage")] = (
        "default"
    )
    guests: GuestPolicy = field(default_factory=GuestPolicy)


class UserChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    weight: Annotated[float, Meta(ge=0.001, le=1_000_000)] | UnsetType = UNSET
    max_running: JobCount | UnsetType | None = UNSET
    groups: GroupNames | UnsetType = UNSET
    max_queued: JobCount | Default | UnsetType | None = UNSET
    max_stored: Annotated[Size | None, Meta(examples=["50G", "default"])] | UnsetType = UNSET
    max_reserved: JobCount | ReservedPart | UnsetType | None = UNSET
    guests: GuestChange | UnsetType = UNSET


class UserStatus(UserPolicy, kw_only=True):
    name: str
    usage: Annotated[
        float, Meta(description="The CPUs that they have kept busy, as an average in which the past fades")
    ]
    cpus: Annotated[int, Meta(description="In use or held for them now")]
    running: int
    queued: int
    running_guests: Annotated[int, Meta(description="Of those that are running, the jobs of other grids")] = 0


class GroupPolicy(Struct, kw_only=True):
    administrators: list[str] = []
    hours: Annotated[str, Meta(description="When it may be used; null is always")] | None = None
    time_zone: str = "UTC"
    disk: Annotated[int, Meta(description="Bytes that the grid may use on each worker")] | None = None
    allowed: Annotated[list[str], Meta(description="The groups of users that may use it; null is everyone")] | None = (
        None
    )
    preferred: Annotated[list[str], Meta(description="The groups of users that come first, in order")] = []
    prices: Annotated[Prices, Meta(description="Null is the grid's own")] | None = None


class GroupChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    administrators: Annotated[list[UserName], Meta(max_length=100)] | UnsetType = UNSET
    hours: Annotated[str, Meta(max_length=1000, examples=["mon-fri 18:00-08:00, sat-sun"])] | UnsetType | None = UNSET
    time_zone: Annotated[str, Meta(max_length=100, examples=["Europe/Berlin"])] | UnsetType = UNSET
    disk: Size | UnsetType | None = UNSET
    allowed: GroupNames | UnsetType | None = UNSET
    preferred: GroupNames | UnsetType = UNSET
    prices: PriceChange | UnsetType | None = UNSET


class GroupStatus(GroupPolicy, kw_only=True):
    name: str
    workers: Annotated[int, Meta(description="How many are connected")]
    open: Annotated[bool, Meta(description="It is within its hours now")]
