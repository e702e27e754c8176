"""Real workers that are promoted and recruited, and what the root says of them."""

import contextlib
import time
from pathlib import Path

import psutil

from idlegrid import Grid
from idlegrid_local.grid import LocalGrid
from tests.support.processes import is_living
from tests.support.waiting import wait_until

PATIENCE = 240
"""A master starts a RabbitMQ and a MongoDB of its own."""


def promotable(grid):
    """A worker's options."""
    if not (policy := grid.home / "promotable.yaml").exists():
        policy.write_text("base: dedicated\npromotion: yes\n")
    return "--policy", policy


class Campus:
    def __init__(self, grid):
        self.grid = grid
        self.api = Grid(grid.url, grid.token)
        self.workers = {}

    def add(self, name, *options, **how):
        self.workers[name] = self.grid.start_worker(name, *promotable(self.grid), *options, **how)

    def listed(self):
        # It is asked in loops, beside servers that need the CPU in order to start.
        time.sleep(0.2)
        return {each.name: each for each in self.api.workers() if each.state != "offline"}

    def tree(self):
        """Each worker's master."""
        return {name: each.master for name, each in self.listed().items()}

    def await_tree(self, **masters):
        __tracebackhide__ = True
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.tree() == masters, PATIENCE)
            return
        raise AssertionError(f"the tree is not {masters}:\n{self.grid.cli('workers').stdout}")

    def await_promotion(self, name, state):
        def found():
            promotion = getattr(self.listed().get(name), "promotion", None)
            return promotion if promotion and promotion.state == state else None

        return wait_until(found, PATIENCE, f"{name} to be {state}")

    def folder(self, name):
        return self.grid.home / "extra-workers" / name

    def own_grid(self, name):
        return LocalGrid(Path(self.folder(name), "master"))

    def family(self, name):
        """The worker's process, and all that it has started."""
        with contextlib.suppress(psutil.NoSuchProcess):
            worker = psutil.Process(self.workers[name].pid)
            return [worker, *worker.children(recursive=True)]
        return []

    def cut_the_power(self, name):
        family = self.family(name)
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
        self.workers[name].wait()
        await_end(family)

    def close(self):
        for name, worker in self.workers.items():
            if worker.poll() is None:
                self.cut_the_power(name)
        self.api.close()


def await_end(processes):
    wait_until(lambda: not any(map(is_living, processes)), PATIENCE, "its processes to end")
