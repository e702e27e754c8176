"""Volunteers: strangers' browser tabs that work for a grid, the links that let them in, and their limits.

A grid knows a volunteer only by its network address. So all tabs at one address are sessions of one *name*, and
whatever goes by names, such as a quorum or a quarantine, takes them for one machine.
"""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.limits import GIB, MIB
from idlegrid_model.protocol import Capacity, Count, Frame, Inventory, SignUrls, Welcome
from idlegrid_model.spec import Duration

VOLUNTEER_PAGE_PATH = "/volunteer/"
VOLUNTEER_SOCKET_PATH = "/worker/v1/volunteer"

JOB_MEMORY = GIB
"""For a job that volunteers may run, and that does not say. It holds on any worker, so that their votes agree."""

JOB_DISK = 256 * MIB
"""The most that such a job may write; and the most that one in a tab may be given."""

JOB_OUTPUTS = 1000

MOST_JOBS_IN_A_TAB = 256
"""The page never comes near it: it holds a job for each core, and a few whose results are on their way."""

_NAME = re.compile(r"volunteer-[0-9a-f]{10}(-[1-9][0-9]*)?")
_SEPARATE_TABS = Meta(description="Each tab is a machine of its own in a quorum, even beside others at its address")


def is_volunteer(worker: str) -> bool:
    """No machine can enrol under such a name."""
    return _NAME.fullmatch(worker) is not None


class NewVolunteerLink(Struct, forbid_unknown_fields=True):
    expires: Annotated[Duration, Meta(description="How long it lasts; by default, until it is revoked")] | None = None
    separate_tabs: Annotated[bool, _SEPARATE_TABS] = False


class VolunteerLink(Struct, kw_only=True):
    id: str
    user: Annotated[str, Meta(description="Who made it")]
    created: datetime
    expires: datetime | None = None
    separate_tabs: Annotated[bool, _SEPARATE_TABS] = False


class IssuedVolunteerLink(VolunteerLink, kw_only=True):
    url: Annotated[str, Meta(description="Whoever opens it can become a worker. It is shown only this once")]


class Volunteer(Frame, kw_only=True):
    """A tab's first frame, in place of Hello. A browser can send no header, and a URL would put the token in logs."""

    protocol: int
    token: str
    session: Annotated[str, Meta(pattern="^[0-9a-f]+$", min_length=16, max_length=64)]
    connection: Count
    cpus: Count
    memory: Count
    capacity: Capacity
    inventory: Inventory
    name: str | None = None
    """The one that it was last given."""


class Admitted(Welcome, kw_only=True, tag="Welcome"):
    name: str


class SizedSignUrls(SignUrls, kw_only=True, tag="SignUrls"):
    sizes: dict[str, Count] = {}
    """Of the uploads. Each URL is good for no more."""
