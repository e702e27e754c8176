"""Sees a job through: the agent's orders, its timeout, its limits and its checkpoints."""

import math
import time
from collections.abc import Callable, Iterable

from idlegrid_worker.runner import channel
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.limits import Guard
from idlegrid_worker.runner.messages import CONTINUE, KILL, STOP, SUSPEND, TIMEOUT, Reply, Request, Update
from idlegrid_worker.runner.saving import Saver
from idlegrid_worker.runner.tree import Tree

GRACE = 2.0
"""Between SIGTERM and SIGKILL, for a job that has nothing to save."""

_PUBLISH_AFTER = 0.05
_UPDATE_EVERY = 1.0


class Watch:
    """Its times are seconds that the job has run, which stand still while it is suspended."""

    def __init__(
        self, tree: Tree, guard: Guard, saver: Saver | None, captures: Iterable[Capture], request: Request, reply: Reply
    ) -> None:
        self._tree = tree
        self._guard = guard
        self._saver = saver
        self._captures = captures
        self._reply = reply
        self._timeout = request["timeout"] or math.inf
        self._has_mounts = "mounts" in request
        self._publish_due = _PUBLISH_AFTER
        self._update_due = _UPDATE_EVERY
        self._started = time.monotonic()
        self._suspended_at: float | None = None
        self._suspended_for = 0.0

    def run(self, start: Callable[[], None]) -> None:
        """Fills in the reply. However this ends, no process of the job is left."""
        tree, saver, reply = self._tree, self._saver, self._reply
        try:
            if not tree.alive:
                start()
            if self._has_mounts:
                # Its program may lie in one, and have kept the runner itself waiting.
                self._started = time.monotonic()
            self._follow()
            while saver and "interrupted" not in reply and saver.is_asked_for():
                tree.finish()
                saver.save_at_exit(self._ran())
                self._send_update()
                start()
                if self._suspended_at is not None:
                    tree.suspend()
                self._follow()
            if "interrupted" in reply:
                self._end(None if reply["interrupted"] == STOP else saver)
            elif tree.alive:
                self._guard.look_at_processes(just_ended=1)
        finally:
            tree.finish()
            self._account()
        if "interrupted" not in reply:
            try:
                self._guard.finish(reply["usage"][0])
            finally:
                self._note_peaks()

    def _follow(self) -> None:
        tree, reply = self._tree, self._reply
        while tree.status is None and "interrupted" not in reply:
            order = tree.wait(math.inf if self._suspended_at is not None else self._next_due() - self._ran())
            if order == SUSPEND:
                self._suspend()
            elif order == CONTINUE:
                self._resume()
            elif order is not None and (tree.status is None or (self._saver and self._saver.is_asked_for())):
                reply["interrupted"] = order
            elif tree.status is None and self._suspended_at is None:
                self._attend(self._ran())

    def _next_due(self) -> float:
        save_due = self._saver.due if self._saver else math.inf
        return min(self._timeout, self._publish_due, self._update_due, self._guard.due, save_due)

    def _attend(self, ran: float) -> None:
        if ran >= self._timeout:
            self._reply["interrupted"] = TIMEOUT
            return
        if ran >= self._publish_due:
            self._publish_due = math.inf
            for capture in self._captures:
                capture.publish()
        if ran >= self._guard.due:
            self._guard.look(ran)
        if (self._saver and ran >= self._saver.due and self._saver.save_running(ran)) or ran >= self._update_due:
            self._send_update()

    def _suspend(self) -> None:
        if self._suspended_at is None:
            self._tree.suspend()
            self._suspended_at = time.monotonic()

    def _resume(self) -> None:
        if self._suspended_at is not None:
            self._suspended_for += time.monotonic() - self._suspended_at
            self._suspended_at = None
            self._tree.resume()
            if self._saver:
                self._saver.resumed_at = time.monotonic()

    def _end(self, saver: Saver | None) -> None:
        tree = self._tree
        self._resume()
        if saver:
            saver.before_terminating()
        tree.terminate()
        deadline = time.monotonic() + (saver.grace if saver else GRACE)
        while tree.alive and (left := deadline - time.monotonic()) > 0:
            if (order := tree.wait(min(left, self._guard.due - self._ran()))) == KILL:
                break
            # A cancel need not wait for a checkpoint that nobody will use.
            if order == STOP:
                deadline = min(deadline, time.monotonic() + GRACE)
            if tree.alive and self._ran() >= self._guard.due:
                self._guard.look(self._ran())
        if saver and not (tree.alive or tree.crashed):
            # The last of what it printed may be part of the checkpoint.
            tree.finish()
            saver.after_terminating()
        if saver:
            saver.note_if_absent()

    def _send_update(self) -> None:
        ran, guard = self._ran(), self._guard
        self._update_due = ran + _UPDATE_EVERY
        cpu_seconds = max(guard.sample.cpu_seconds, self._tree.cpu_seconds)
        update = Update(seconds=ran, cpu_seconds=cpu_seconds, memory=guard.memory, disk=guard.disk)
        if self._saver and (saved := self._saver.take_untold()):
            update["saved"] = saved
        channel.send({"update": update})

    def _account(self) -> None:
        tree, reply, ran = self._tree, self._reply, self._ran()
        if tree.status is not None:
            reply["status"] = tree.status
        if tree.stuck:
            reply["spent"] = True
        reply["usage"] = (ran, tree.cpu_seconds, tree.peak_memory)
        self._note_peaks()
        if self._suspended_for or self._suspended_at is not None:
            reply["suspended_seconds"] = time.monotonic() - self._started - ran

    def _note_peaks(self) -> None:
        seconds, cpu_seconds, memory = self._reply["usage"]
        self._reply["usage"] = (seconds, cpu_seconds, max(memory, self._guard.peak_memory))
        if self._guard.peak_disk:
            self._reply["peak_disk"] = self._guard.peak_disk

    def _ran(self) -> float:
        now = time.monotonic() if self._suspended_at is None else self._suspended_at
        return now - self._started - self._suspended_for
