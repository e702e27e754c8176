"""What the members of a gang and its leader say to each other. The leader is a member too."""

from typing import Literal

from msgspec import Struct

from idlegrid_model.files import File, StreamName
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Reason
from idlegrid_worker.runner.messages import RankNews


class Message(Struct, tag=True):
    pass


class Beat(Message):
    pass


class Join(Message):
    member: int
    kernel: str
    """The same for workers on one machine, whatever their namespaces."""


class Ready(Message):
    """It has its CPUs and its inputs."""


class News(Message):
    of: RankNews


class Printed(Message):
    stream: StreamName
    data: bytes


class Trouble(Message):
    reason: Reason
    message: str


class Exited(Message):
    """Its ranks have gone, and all that they printed has been sent."""

    ended: Ended
    unmatched: dict[str, str] = {}


class Delivered(Message):
    outputs: list[File]


class Go(Message):
    port: int
    shares_kernel: bool


class Release(Message):
    values: dict[str, str]


class Halt(Message):
    how: Literal["dismiss", "evict", "stop"]
    """Ranks that are dismissed have their outputs collected."""

    linger: float = 0.0


class Deliver(Message):
    pass


class Over(Message):
    ended: Ended


ToLeader = Join | Ready | News | Printed | Trouble | Exited | Delivered
ToMembers = Go | Release | Halt | Deliver | Over
