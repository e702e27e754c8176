"""One command of a container engine, while it runs."""

import contextlib
import math
import os
import sys
import time

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.containers.plan import Answer, Container, Step
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.posix.tree import ProcessTree

assert sys.platform == "linux"

_KEPT_OF_JOB = 4096
_KEPT_OF_ENGINE = 1 << 20

# Podman's monitor tidies up after its client has ended.
_LINGER = 2.0


class _Tail(Capture):
    """Keeps the end of a stream, and passes all of it on if it is the job's."""

    def __init__(self, onward: Capture | None) -> None:
        self.kept = b""
        self.is_plain = onward is None or onward.is_plain
        self._onward = onward

    def add(self, data: bytes) -> None:
        most = _KEPT_OF_JOB if self._onward else _KEPT_OF_ENGINE
        self.kept = (self.kept + data[-most:])[-most:]
        if self._onward:
            self._onward.add(data)


class Client:
    def __init__(
        self, step: Step, container: Container, wakeup: int, stdin: str, captures: tuple[Capture, Capture]
    ) -> None:
        """`stdin` and `captures` are the job's."""
        self.step = step
        self._tails = [_Tail(capture if step.runs_job else None) for capture in captures]
        if step.runs_job and captures[0] is captures[1]:
            self._tails[1] = self._tails[0]
        self._tree = ProcessTree(wakeup, *self._tails)
        self._started = time.monotonic()
        self._given_up_at = math.inf
        self._is_stopped = self._was_stopped = False
        for path, text in step.files.items():
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
        environment = {**container.engine["environment"], **step.environment}
        try:
            source = os.path.abspath(stdin) if step.runs_job else os.devnull
            # An engine takes a file in its current folder for an image, and leaves files of its own there.
            with contextlib.chdir(container.work):
                self._tree.start(step.command, environment, source)
        except (JobError, OSError) as error:
            self._tree.finish()
            if isinstance(error, JobError) and error.reason is Reason.PROGRAM_NOT_FOUND:
                raise machine_fault(f"its container engine, {step.command[0]}, cannot be started") from None
            raise

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    @property
    def patience(self) -> float:
        """How long `is_over` may go unasked."""
        return self._given_up_at - time.monotonic()

    @property
    def is_over(self) -> bool:
        return not self._tree.alive or self.patience <= 0

    @property
    def cpu_seconds(self) -> float:
        return self._tree.cpu_seconds

    def wait(self, seconds: float) -> str | None:
        order = self._tree.wait(seconds)
        if self._tree.status is not None:
            self._given_up_at = min(self._given_up_at, time.monotonic() + _LINGER * self.step.runs_job)
        return order

    def suspend(self) -> None:
        if self.step.can_be_stopped:
            self._is_stopped = self._was_stopped = True
            self._tree.suspend()

    def resume(self) -> None:
        if self._is_stopped:
            self._is_stopped = False
            self._tree.resume()

    def finish(self) -> Answer:
        self._tree.finish()
        stdout, stderr = (tail.kept.decode(errors="replace") for tail in self._tails)
        return Answer(self._tree.status or 0, stdout, stderr, self._was_stopped, is_plain=self._tails[1].is_plain)
