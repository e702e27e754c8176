"""Starting, recognising and ending processes that outlive whoever started them."""

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import psutil

from idlegrid_local.files import private_folder, write_private
from idlegrid_model.timing import DRAIN

PATIENCE = 2 * DRAIN + 5
"""How long a process has from SIGTERM to SIGKILL. A service drains for twice DRAIN at the very worst."""

# The program starts only once its record is written, so no crash can leave a process that `down` does not know of.
_GATE = ["/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "idlegrid"]


class ProcessSpec(msgspec.Struct, frozen=True, kw_only=True):
    """A process to keep running. Replicas share a service and differ in name."""

    name: str
    service: str
    command: list[str]
    env: dict[str, str] = {}
    inherit_env: bool = True
    cwd: str | None = None
    layer: int = 0
    """Higher layers depend on lower ones, and so are stopped first."""

    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()


class Process(msgspec.Struct, frozen=True, kw_only=True):
    """The record of a process that was started. It may have ended since."""

    name: str
    service: str
    pid: int
    birth: str
    """Tells this process from a later one with the same pid."""
    digest: str
    layer: int
    restarts: int = 0
    crashes: int = 0
    """How many of its predecessors in a row ended soon after they started."""

    def is_alive(self) -> bool:
        return birth_of(self.pid) == self.birth


def birth_of(pid: int) -> str | None:
    """When a process started, or None if it has ended."""
    try:
        if sys.platform != "linux":
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        # Not psutil's start time, which on Linux moves whenever the clock is set.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        state, threads, ticks = fields[0], int(fields[17]), int(fields[19])
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except (FileNotFoundError, ProcessLookupError, PermissionError, psutil.Error):
        return None
    # A zombie's ports and locks stay taken until the last of its threads has gone.
    return None if state in b"ZX" and threads <= 1 else f"{boot}/{ticks}"


class Roster:
    """The records and logs of one folder's processes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def read(self) -> dict[str, Process]:
        records = {}
        for path in sorted((self.folder / "run").glob("*.json")):
            # Only a power cut leaves half a record, and then its process is gone too.
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                records[path.stem] = msgspec.json.decode(path.read_bytes(), type=Process)
        return records

    def launch(self, spec: ProcessSpec, restarts: int = 0, crashes: int = 0) -> tuple[Process, subprocess.Popen[bytes]]:
        private_folder(self.log(spec.name).parent)
        with self.log(spec.name).open("ab") as log:
            child = subprocess.Popen(
                [*_GATE, *spec.command],
                env=(inheritable_env() if spec.inherit_env else {}) | spec.env,
                cwd=spec.cwd or self.folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        assert child.stdin is not None
        with child.stdin as gate:
            process = Process(
                name=spec.name,
                service=spec.service,
                pid=child.pid,
                birth=birth_of(child.pid) or "",
                digest=spec.digest(),
                layer=spec.layer,
                restarts=restarts,
                crashes=crashes,
            )
            write_private(self._record(spec.name), msgspec.json.encode(process))
            gate.write(b"\n")
        return process, child

    @contextlib.contextmanager
    def running(self, spec: ProcessSpec) -> Iterator[Process]:
        """For a while, with no supervisor."""
        process, child = self.launch(spec)
        try:
            yield process
        finally:
            self.stop([process])
            child.wait()

    def stop(self, processes: Sequence[Process], patience: float = PATIENCE) -> None:
        """End processes and their descendants, layer by layer, and forget them."""
        for layer in sorted({process.layer for process in processes}, reverse=True):
            end([process for process in processes if process.layer == layer], patience)
        for process in processes:
            self._record(process.name).unlink(missing_ok=True)

    def _record(self, name: str) -> Path:
        return self.folder / "run" / f"{name}.json"


def inheritable_env() -> dict[str, str]:
    """The user's environment, less whatever would choose another grid or hand out its secrets."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("IDLEGRID_") or name in ("IDLEGRID_LOG_LEVEL", "IDLEGRID_CONTAINERS")
    }


def end(processes: Iterable[Process], patience: float = PATIENCE) -> None:
    """With their descendants. A supervisor starts again those that are in its plan."""
    roots = {process.pid: process.birth for process in processes if process.is_alive()}
    family = roots | _descendants(roots)
    _signal(roots, signal.SIGTERM)
    _signal(roots, signal.SIGCONT)
    _wait(lambda: not _living(roots), patience)
    family |= _descendants(_living(family))
    _signal(family, signal.SIGKILL)
    _wait(lambda: not _living(family), patience)


def kill(processes: Iterable[Process]) -> None:
    """With their descendants."""
    roots = {process.pid: process.birth for process in processes if process.is_alive()}
    family = roots | _descendants(roots)
    _signal(family, signal.SIGKILL)
    _wait(lambda: not _living(family), PATIENCE)


def _living(births: dict[int, str]) -> dict[int, str]:
    return {pid: birth for pid, birth in births.items() if birth_of(pid) == birth}


def _descendants(pids: Iterable[int]) -> dict[int, str]:
    found: dict[int, str] = {}
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(pid).children(recursive=True)
            found |= {child.pid: birth for child in children if (birth := birth_of(child.pid))}
    return found


def _signal(births: dict[int, str], number: signal.Signals) -> None:
    for pid in _living(births):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _wait(condition: Callable[[], bool], patience: float) -> None:
    deadline = time.monotonic() + patience
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
