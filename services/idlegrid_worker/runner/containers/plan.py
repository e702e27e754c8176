"""A container's life is a generator, which yields commands and is sent how they ended. So it does no I/O."""

import signal
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner.containers.images import Image
from idlegrid_worker.runner.messages import IMAGE_PATH, ContainerEngine

JOB_FOLDER = "/job"
TEMPORARY = "/tmp"

ABSENT_PROGRAM = "/idlegrid-trial"
"""An engine that gets as far as missing this has made a container, so it can be tried without an image."""

_LONGEST_WORDS = 600
_NEVER_FATAL = ("SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH")


class Mount(NamedTuple):
    source: str
    target: str
    writable: bool = False


class Container(NamedTuple):
    engine: ContainerEngine
    name: str
    image: Image
    command: Sequence[str]
    environment: Mapping[str, str]
    mounts: Sequence[Mount]
    network: bool
    gpus: Sequence[str]
    most_processes: int
    work: str
    """A folder for the engine's files, which the job does not see."""


class Step(NamedTuple):
    command: list[str]
    environment: Mapping[str, str] = {}
    """Beside the engine's own."""

    files: Mapping[str, str] = {}
    """To be written first, by path."""

    runs_job: bool = False
    can_be_stopped: bool = False
    """The engine holds no lock that the owner's own containers may need."""

    container_id: str | None = None
    """Only if a daemon starts the job, so that it is not among the runner's descendants."""


class Answer(NamedTuple):
    status: int
    stdout: str = ""
    stderr: str = ""
    was_stopped: bool = False
    """The engine itself, before the job had started."""

    seen_status: int | None = None
    """The job's, if the runner saw how it ended."""

    is_plain: bool = True
    """If not, the streams are an encrypted job's, which no message may quote."""

    @property
    def words(self) -> str:
        words = " ".join(self.stderr.split())[-_LONGEST_WORDS:]
        return self.quote(words) if words else f"the engine ended with status {self.status}"

    def quote(self, words: str) -> str:
        return words if self.is_plain else "the job's stderr has the cause"


Life = Generator[Step, Answer, int]
"""Returns the job's status. Raises JobError."""


def mount_option(mount: Mount) -> str:
    """All three engines read it as a line of CSV."""
    fields = [
        "type=bind",
        f"source={mount.source}",
        f"destination={mount.target}",
        *["readonly"] * (not mount.writable),
    ]
    return "--mount=" + ",".join(map(csv_field, fields))


def csv_field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text


def around_image_path(search_path: str) -> tuple[str, str] | None:
    """What goes before the image's own PATH, and what after; or None if the job replaces it."""
    folders = search_path.split(":")
    if IMAGE_PATH not in folders:
        return None
    at = folders.index(IMAGE_PATH)
    return ":".join(folders[:at]), ":".join(folders[at + 1 :])


def job_status(code: int) -> int:
    """Every engine reports a death by signal N as the exit code 128 + N."""
    is_signal = 128 < code < 160 and signal.Signals(code - 128).name not in _NEVER_FATAL
    return 128 - code if is_signal else code


def program_not_found(container: Container, words: str) -> JobError:
    program = container.command[0]
    advice = "; a job with an image has only the image's programs, its inputs and its module"
    return JobError(Reason.PROGRAM_NOT_FOUND, f"{program!r} cannot be started in the image ({words}){advice}")


def is_disk_full(failure: Answer) -> bool:
    return "no space left on device" in failure.stderr.lower()
