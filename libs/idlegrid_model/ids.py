"""Ids of applications and jobs, and the partition that each belongs to."""

import re
import zlib
from typing import NamedTuple

from msgspec import Struct

from idlegrid_model.errors import InvalidError

USER_PARTITIONS = 16
"""Stored ids encode this number: it can never change."""

GRID_PARTITION = USER_PARTITIONS
"""The one more partition, which owns what is grid-wide."""

_TARGET = re.compile(r"(\d{1,18})(?:_(\d{1,18})|:([A-Za-z_]\w*(?:\.\w+)*)(?:\[(-?\d{1,18})\])?)?", re.ASCII)


class Target(Struct, frozen=True, omit_defaults=True):
    """An application (`17`), a job by number (`17_3`), a step (`17:search`) or a job by name (`17:search[3]`).

    A step within another is `prepare.clean`, and in a loop's third iteration `refine.3` or `evolve.3.score`.
    """

    application: int
    job: int | None = None
    step: str | None = None
    index: int | None = None

    @property
    def is_application(self) -> bool:
        return self.job is None and self.step is None

    def __str__(self) -> str:
        if self.job is not None:
            return job_id(self.application, self.job)
        if self.step is None:
            return str(self.application)
        return f"{self.application}:{self.step}" + ("" if self.index is None else f"[{self.index}]")


class AssignmentId(NamedTuple):
    partition: int
    sequence: int
    """Rises with each assignment that the partition makes."""


def job_id(application: int, job: int) -> str:
    return f"{application}_{job}"


def parse_target(text: str) -> Target:
    match = _TARGET.fullmatch(text.strip())
    if match is None:
        meant = re.sub(r"[+-]", "_", text.strip()) if ":" in text else text.strip().replace(".", "_")
        hint = f"; did you mean {meant}?" if _TARGET.fullmatch(meant) else ""
        raise InvalidError(
            f"{text!r} is not an id: an application looks like 17, and a job like 17_3 or 17:search[3]{hint}"
        )
    application, job, step, index = match.groups()
    return Target(int(application), int(job) if job else None, step, int(index) if index else None)


def parse_application_id(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text.strip(), re.ASCII):
        raise InvalidError(f"{text!r} is not an application's id, which is a number such as 17")
    return int(text)


def partition_of_user(user: str) -> int:
    return zlib.crc32(user.encode()) % USER_PARTITIONS


def partition_of_application(application: int) -> int:
    return application % USER_PARTITIONS


def application_id(partition: int, serial: int) -> int:
    return serial * USER_PARTITIONS + partition


def idempotency_key(nanoseconds: int, chance: str) -> str:
    """A later one sorts after an earlier, and after any UUID. That spares the coordinator a look in its database."""
    return f"t{nanoseconds:016x}{chance}"


def application_holder(owner: str, key: str) -> str:
    """In whose name an application's files are pinned: its idempotency key, which is known before its id is."""
    return f"receipt/{owner}/{key}"


def build_holder(owner: str, sha256: str) -> str:
    return f"build/{owner}/{sha256}"


def hosted_holder(owner: str, digest: str) -> str:
    return f"hosted/{owner}/{digest}"


def checkpoint_holder(application: int, job: int, attempt: int, number: int) -> str:
    """Each checkpoint has its own, so that one can be released while the next, which may share files, stays."""
    return f"checkpoint/{application}/{job}/{attempt}/{number}"


def checkpointed_job(holder: str) -> tuple[int, int] | None:
    """The application and the job, if it is a checkpoint's."""
    kind, *numbers = holder.split("/")
    return (int(numbers[0]), int(numbers[1])) if kind == "checkpoint" else None


def partition_of_holder(holder: str) -> int:
    if job := checkpointed_job(holder):
        return partition_of_application(job[0])
    kind, name, *_ = holder.split("/")
    return partition_of_user(name) if kind == "receipt" else GRID_PARTITION


def user_of_holder(holder: str) -> str | None:
    """A checkpoint's does not say."""
    kind, _, rest = holder.partition("/")
    return rest.partition("/")[0] if kind in ("receipt", "build", "hosted") else None
