"""Sends the signals: only to the run's own processes, each recognised by its pid and its moment of birth."""

import os
import signal
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from tests.chaos.schedule import KILL
from tests.support.waiting import wait_until


class Striker:
    """Thaws whatever is still frozen when its `with` block ends."""

    def __init__(self, victims_of, log):
        self.landed = []
        self.kills = Counter()
        self._victims_of, self._log = victims_of, log
        self._frozen = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process, timer in list(self._frozen.items()):
            timer.cancel()
            self._thaw(process)

    @property
    def is_done(self):
        return not self._frozen

    def strike(self, fault):
        """Whether it landed. It cannot while all of the service's processes are dead or frozen already."""
        victims = [each for each in self._victims_of(fault.service) if each not in self._frozen]
        if not victims:
            return False
        victim = victims[fault.replica % len(victims)]
        if not (self._kill(victim) if fault.action == KILL else self._freeze(victim, fault.seconds)):
            return False
        self.landed.append(fault)
        self._note(f"{fault.action} {victim.name} ({victim.pid})")
        return True

    def _kill(self, victim):
        if not _send(victim, signal.SIGKILL):
            return False
        wait_until(lambda: not victim.is_alive(), what=f"{victim.name} to die")
        self.kills[victim.name] += 1
        return True

    def _freeze(self, victim, seconds):
        timer = self._frozen[victim] = threading.Timer(seconds, self._thaw, [victim])
        if _send(victim, signal.SIGSTOP):
            wait_until(lambda: not victim.is_alive() or _is_stopped(victim), what=f"{victim.name} to stop")
        timer.start()
        return victim.is_alive()

    def _thaw(self, victim):
        _send(victim, signal.SIGCONT)
        self._note(f"thaw {victim.name} ({victim.pid})")
        self._frozen.pop(victim, None)

    def _note(self, text):
        with self._log.open("a") as log:
            print(datetime.now(UTC).isoformat(), text, file=log)


def _send(process, number):
    with suppress(ProcessLookupError):
        if process.is_alive():
            os.kill(process.pid, number)
            return True
    return False


def _is_stopped(process):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    return False
