"""A job's processes, in a container. No command of the engine's keeps the runner from hearing the agent's orders."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection

from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.channel import AgentGoneError
from idlegrid_worker.runner.containers import apptainer, layout, oci
from idlegrid_worker.runner.containers.client import Client
from idlegrid_worker.runner.containers.plan import Answer, Container, Life
from idlegrid_worker.runner.containers.processes import Processes
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.posix.tree import is_crash
from idlegrid_worker.runner.tree import Sample

assert sys.platform == "linux"

_MOMENT = 0.02
_LONGEST_PAUSE = 0.5
_KILL_PATIENCE = 5.0
_REMOVAL_PATIENCE = 30.0


class ContainerTree:
    """A `Tree`."""

    def __init__(self, request: Request, wakeup: int, stdout: Capture, stderr: Capture) -> None:
        self.status: int | None = None
        self.alive = self.crashed = self.stuck = False
        self.cpu_seconds = 0.0
        self.peak_memory = 0
        self._request = request
        self._wakeup = wakeup
        self._captures = (stdout, stderr)
        self._run: _Run | None = None
        self._suspended = self._terminating = False

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        self.status = None
        self._suspended = self._terminating = False
        layout.check_stdin(stdin, folder := os.getcwd())
        container = layout.lay_out(self._request, folder, command, environment)
        life = (apptainer if container.engine["kind"] == "apptainer" else oci).life(container)
        client = Client(next(life), container, self._wakeup, stdin, self._captures)
        self._run, self.alive = _Run(container, folder, stdin, life, client), True

    def wait(self, seconds: float) -> str | None:
        run = self._run
        assert run is not None
        order = run.client.wait(min(seconds, self._pause(run)))
        if run.client.is_over:
            self._advance(run, run.client.finish()._replace(seen_status=run.seen_status))
        elif run.processes is None:
            self._find(run)
        elif self._terminating and (endings := run.processes.endings()) is not None:
            self.crashed |= any(map(is_crash, endings.values()))
            run.seen_status = endings.get(run.processes.first)
            self._terminating = False
            run.processes.release()
        return order

    def suspend(self) -> None:
        """A job that has yet to start is stopped when it does."""
        self._suspended = True
        if processes := self._processes():
            processes.suspend()
        elif self._run:
            self._run.client.suspend()

    def resume(self) -> None:
        self._suspended = False
        if processes := self._processes():
            processes.resume()
        if self._run:
            self._run.client.resume()

    def terminate(self) -> None:
        self.crashed = self._suspended = False
        if processes := self._processes():
            self._terminating = True
            processes.terminate()
        elif self.alive:
            self.status = -signal.SIGTERM.value
            self.finish()

    def finish(self) -> None:
        if (run := self._run) is None:
            return
        if self.alive and self.status is None:
            self.status = -signal.SIGKILL.value
        try:
            self._kill(run)
            run.client.finish()
        finally:
            self._run, self.alive = None, False
            self._tidy(run)

    def sample(self) -> Sample:
        if (run := self._run) is None:
            return Sample(self.cpu_seconds)
        living = run.processes.sample() if run.processes else Sample()
        run.cpu_seconds = max(run.cpu_seconds, living.cpu_seconds)
        return living._replace(cpu_seconds=self.cpu_seconds + run.cpu_seconds)

    def is_writing(self, paths: Collection[str]) -> bool:
        return (processes := self._processes()) is not None and processes.is_writing(paths)

    def _pause(self, run: "_Run") -> float:
        if self._terminating:
            return _MOMENT
        if run.client.step.runs_job and run.processes is None:
            # Apptainer may be fetching the image, for minutes.
            return min(_MOMENT + run.client.age / 20, _LONGEST_PAUSE)
        return run.client.patience

    def _processes(self) -> Processes | None:
        if (run := self._run) is not None and run.processes is None:
            self._find(run)
        return run.processes if run else None

    def _find(self, run: "_Run") -> None:
        if run.client.step.runs_job and self.alive:
            run.processes = Processes.find(run.client.step.container_id)
            if run.processes and self._suspended:
                run.processes.suspend()

    def _advance(self, run: "_Run", answer: Answer) -> None:
        if run.client.step.runs_job:
            run.cpu_seconds, self._terminating = max(run.cpu_seconds, run.client.cpu_seconds), False
        self.alive = False
        try:
            step = run.life.send(answer)
        except StopIteration as end:
            self.status = end.value
            self.crashed |= is_crash(end.value)
        except (ValueError, LookupError):
            said = answer.quote(answer.stdout[:200])
            raise machine_fault(f"its container engine gave an unknown answer: {said!r}") from None
        else:
            run.client = Client(step, run.container, self._wakeup, run.stdin, self._captures)
            self.alive = True

    def _kill(self, run: "_Run") -> None:
        """The engine then ends by itself, having passed on the last of the output."""
        if not self.alive or (processes := self._processes()) is None:
            return
        self.sample()
        run.client.resume()
        deadline = time.monotonic() + _KILL_PATIENCE
        while (is_left := processes.kill()) and time.monotonic() < deadline:
            time.sleep(_MOMENT)
        self.stuck = is_left
        with contextlib.suppress(AgentGoneError, JobError):
            while not run.client.is_over and time.monotonic() < deadline:
                run.client.wait(_MOMENT)

    def _tidy(self, run: "_Run") -> None:
        self.cpu_seconds += run.cpu_seconds
        if run.processes:
            run.processes.close()
        if (engine := run.container.engine)["kind"] != "apptainer":
            # If this fails, the worker's next start sweeps it up.
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(
                    oci.removal(engine, [run.container.name]).command,
                    env=engine["environment"],
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_REMOVAL_PATIENCE,
                )
        layout.mend_links(run.folder)


class _Run:
    """From one `start` to its `finish`."""

    def __init__(self, container: Container, folder: str, stdin: str, life: Life, client: Client) -> None:
        self.container = container
        self.folder = folder
        self.stdin = stdin
        self.life = life
        self.client = client
        self.processes: Processes | None = None
        self.seen_status: int | None = None
        self.cpu_seconds = 0.0
