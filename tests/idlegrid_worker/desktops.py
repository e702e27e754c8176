"""Someone's account, with real workers in it: as root, or as an ordinary user."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from idlegrid_model.files import log_name
from idlegrid_model.protocol import Terms
from idlegrid_worker.removal import remove
from tests.idlegrid_worker import unprivileged
from tests.idlegrid_worker.scripted_grid import APPLICATION, WORKER, ScriptedGrid

ACCOUNTS = ("root", "user")
SETUPS = [
    ("user", "strict"),
    pytest.param(("user", "none"), marks=pytest.mark.slow),
    pytest.param(("root", "strict"), marks=pytest.mark.slow),
]
PYTHON = "/usr/bin/python3"


class Desktop:
    def __init__(self, account, top):
        self.account = account
        self.top = top
        self.home = top / "home"
        self.home.mkdir()
        self._switches = account == "user" and os.getuid() == 0
        self.prefix = [sys.executable, "-P", unprivileged.__file__] if self._switches else []

    def hand_over(self):
        """Whatever the test has made becomes the account's."""
        if self._switches:
            subprocess.run(["chown", "-Rh", f"{unprivileged.USER}:{unprivileged.USER}", self.top], check=True)

    def with_an_owner(self):
        """A policy that has a condition, which always holds."""
        (policy := self.top / "owned").write_text("base: dedicated\nSTART = true\n")
        return policy

    @contextlib.asynccontextmanager
    async def worker(self, sandbox, *options, inside=None, env=None):
        folder = Path(tempfile.mkdtemp(dir=inside or self.home))
        folder.chmod(0o755)
        async with _Grid(self, folder, sandbox) as grid:
            grid.token_file.write_text(grid.token)
            self.hand_over()
            await grid.start_worker(*options, env=env)
            try:
                yield grid
            finally:
                grid.worker.terminate()
                await grid.exit_status()


class _Grid(ScriptedGrid):
    def __init__(self, desktop, folder, sandbox):
        super().__init__(folder)
        self.desktop = desktop
        self.sandbox = sandbox
        self.token_file = folder / "token"

    def launch(self, *options, env=None):
        command = [*self.desktop.prefix, *WORKER, "start", "--name", "pc", "--cpus", "2", "--dir", self.worker_folder]
        command += ["--join-file", self.token_file, "--policy", "dedicated", "--sandbox", self.sandbox, *options]
        env = {**os.environ, "HOME": str(self.desktop.home), **(env or {})}
        with (self.folder / "worker.log").open("ab") as log:
            self.worker = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        self._workers.append(self.worker)
        return self.worker

    async def text(self, shell=None, **options):
        ended = await self.run(shell, **options)
        assert ended.outcome == "succeeded", (ended.message, ended.stderr)
        return ended.stdout.data.decode()

    async def python(self, code, *arguments, **options):
        return await self.run(run=[PYTHON, "-ISc", code, *map(str, arguments)], **options)

    @contextlib.asynccontextmanager
    async def running(self, shell, **options):
        """A job that has printed something, and what that was. It is cancelled afterwards."""
        [job] = await self.assign(shell, **options)
        printed = await self.until(lambda: self.warehouse.logs[log_name(APPLICATION, job, 1, "stdout")])
        yield job, printed.decode()
        if self.worker.poll() is None:
            await self.stop(job)
            await self.result(job)

    async def ready(self, shell=None, **options):
        """A job that has printed "ready"."""
        [job] = await self.assign(shell, **options)
        name = log_name(APPLICATION, job, options.get("task", {}).get("attempt", 1), "stdout")
        await self.until(lambda: b"ready\n" in self.warehouse.logs[name] or job in self.ended)
        assert job not in self.ended, self.ended[job]
        return job

    async def evict(self, job):
        await self.send(Terms(closed=True))
        ended = await self.result(job)
        await self.send(Terms())
        assert ended.outcome == "evicted", ended
        return ended

    def processes(self):
        return psutil.Process(self.worker.pid).children(recursive=True)


@contextlib.contextmanager
def desktop_of(account):
    if account == "root" and os.getuid() != 0:
        pytest.skip("needs root")
    if not (shutil.which("bwrap") and os.path.exists(PYTHON)):
        pytest.skip("install bubblewrap and python3")
    # What lies under /tmp is shown to a job in another way, so each account tries one.
    top = Path(tempfile.mkdtemp(prefix="idlegrid-", dir="/tmp" if account == "root" else "/var/tmp")).resolve()
    try:
        top.chmod(0o755)
        yield Desktop(account, top)
    finally:
        remove(str(top))
