"""Gives the services the simulation's clock, chance and broker, and the referee a look at a partition's memory."""

import random
import secrets
import sys
import time
import warnings
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
import structlog

from idlegrid_coordinator.core import reactor
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_runtime import bus
from tests.simulation.referee import NO_ERRORS

# A process that is killed leaves such coroutines behind.
NEVER_AWAITED = "coroutine .* was never awaited"

_SERVICES = ("idlegrid_coordinator", "idlegrid_scheduler", "idlegrid_worker_gateway", "idlegrid_runtime")


@contextmanager
def inside(world):
    class Datetime(datetime):
        now = staticmethod(lambda zone: world.wall())

    clock = SimpleNamespace(
        monotonic=world.loop.time, perf_counter=world.loop.time, time=lambda: world.wall().timestamp()
    )
    substitutes = {
        "time": (time, clock),
        "datetime": (datetime, Datetime),
        "random": (random, world.chance),
        "secrets": (secrets, SimpleNamespace(token_hex=world.token_hex, randbits=lambda bits: 0)),
    }
    log = _Log(world)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", NEVER_AWAITED)
        for module in [module for name, module in sys.modules.items() if name.startswith(_SERVICES)]:
            for name, (real, substitute) in substitutes.items():
                if vars(module).get(name) is real:
                    patch.setattr(module, name, substitute)
            if "log" in vars(module):
                patch.setattr(module, "log", log)
        patch.setattr(structlog, "get_logger", lambda: log)
        patch.setattr(bus, "open_link", world.broker.open_link)
        _watch_commits(world, patch)
        yield


def _watch_commits(world, patch):
    load, commit, partitions = reactor.load, Journal.commit, {}

    def watched_load(number, epoch, *rest):
        partitions[number, epoch] = load(number, epoch, *rest)
        return partitions[number, epoch]

    async def watched_commit(journal, changes):
        await commit(journal, changes)
        overtaken = journal._id(journal.sequence + 1) in world.database.documents["log"]
        if changes.records and not overtaken and (journal._partition, journal.epoch) in partitions:
            world.referee.on_commit(partitions[journal._partition, journal.epoch])

    patch.setattr(reactor, "load", watched_load)
    patch.setattr(Journal, "commit", watched_commit)


class _Log:
    def __init__(self, world):
        self._world = world

    def bind(self, **fields):
        return self

    def debug(self, event, **fields):
        pass

    info = debug

    def warning(self, event, **fields):
        self._world.seen["quarantine"] += event == "worker quarantined"

    def error(self, event, exc_info=None, **fields):
        error = exc_info if isinstance(exc_info, BaseException) else sys.exception()
        if error:
            self._world.loop.fail(error)
        self._world.referee.require(False, NO_ERRORS, f"{event} {fields}")

    exception = error
