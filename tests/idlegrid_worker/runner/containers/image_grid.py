"""A scripted grid whose workers use a rig's engine, and whose jobs use its image."""

import asyncio
import contextlib
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from idlegrid_model.files import log_name
from tests.idlegrid_worker import scripted_grid
from tests.support.processes import is_living
from tests.support.waiting import wait_until_async

FOLLOWS_SESSIONS = "probes: sessions\nstart_after: 1s\nowner_load: ignore\non_battery: run\n"


class ImageGrid(scripted_grid.ScriptedGrid):
    def __init__(self, rig):
        super().__init__(Path(tempfile.mkdtemp(dir=rig.root)))
        self.rig = rig
        self.owner_is_typing = False

    async def __aexit__(self, *_):
        """Runners outlive a killed worker for a moment, and would write in a folder that is being removed."""
        left = self.processes() if self._workers and self.worker.poll() is None else []
        await super().__aexit__()
        await all_gone(left)

    def launch(self, *options, env=None):
        self.rig.hand_over(self.folder)
        options = ("--containers", self.rig.kind, "--share", self.rig.share, *options)
        with patch.object(scripted_grid, "WORKER", (*self.rig.prefix, *scripted_grid.WORKER)):
            return super().launch(*options, env={**self.rig.environment, **(env or {})})

    async def assign(self, script=None, **step):
        run = {"run": ["sh", "-c", script]} if script else {}
        return await super().assign(**{"image": self.rig.image, **run, **step})

    async def text(self, script=None, **step):
        ended = await self.run(script, **step)
        assert ended.outcome == "succeeded", (ended.message, ended.stdout, ended.stderr)
        return ended.stdout.data.decode()

    async def begin(self, script, **step):
        """Returns once the job has printed `ready`."""
        [job] = await self.assign(script, **step)
        log = log_name(scripted_grid.APPLICATION, job, 1, "stdout")
        await self.until(lambda: b"ready\n" in self.warehouse.logs[log] or job in self.ended)
        assert job not in self.ended, self.ended[job]
        return job

    def processes(self):
        return psutil.Process(self.worker.pid).children(recursive=True)

    def runners(self):
        return psutil.Process(self.worker.pid).children()

    def has_found_its_container(self):
        """A runner then sets two tripwires, each a pipe whose ends send a signal. Until then, it is only starting."""
        flags = []
        for info in (each for runner in self.runners() for each in Path(f"/proc/{runner.pid}/fdinfo").glob("*")):
            with contextlib.suppress(OSError):
                flags.append(int(info.read_text().partition("flags:")[2].split()[0], 8))
        return sum(bool(each & os.O_ASYNC) for each in flags) >= 4

    def below_runners(self):
        """The engine's processes, and the job's."""
        everything = self.processes()
        runners = self.runners()
        # An idle runner may end at any moment.
        return [each for each in everything if each not in runners and each.is_running()]

    def states(self, *names):
        """By process: of the living ones below the runners, or of those of them that have these names."""
        states = {}
        for process in self.below_runners():
            with contextlib.suppress(psutil.NoSuchProcess):
                if (process.name() in names or not names) and (state := process.status()) != psutil.STATUS_ZOMBIE:
                    states[process] = state
        return states

    def job_file(self, name):
        [path] = self.worker_folder.glob(f"slots/*/job/{name}")
        return path

    @contextlib.asynccontextmanager
    async def at_a_desk(self):
        """With a worker that hears from a desktop session whether `owner_is_typing`."""
        (policy := self.folder / "policy").write_text(FOLLOWS_SESSIONS)
        (panel := self.worker_folder / "owner").mkdir(parents=True)

        async def report():
            input_at = time.time() - 60
            while True:
                input_at = time.time() if self.owner_is_typing else input_at
                (panel / "draft").write_text(f"{time.time()} {input_at}")
                os.replace(panel / "draft", panel / "input-1-a")
                await asyncio.sleep(0.05)

        reporting = asyncio.create_task(report())
        try:
            await asyncio.sleep(0)
            await self.start_worker("--policy", policy)
            await self.until(lambda: not self.capacity.withheld)
            yield
        finally:
            reporting.cancel()


async def all_gone(processes):
    await wait_until_async(lambda: not any(map(is_living, processes)), what=f"the end of {processes}")
