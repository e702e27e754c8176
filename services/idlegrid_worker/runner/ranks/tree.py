"""The processes of this worker's ranks. It tells the agent what each does; what that means is for the gang's leader."""

import math
import resource
import select
import sys
import time

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner import channel, programs
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import Rank, RankNews, Request
from idlegrid_worker.runner.posix import descendants
from idlegrid_worker.runner.posix.tree import ProcessTree
from idlegrid_worker.runner.ranks import ucx
from idlegrid_worker.runner.ranks.logs import RankLog, own_file
from idlegrid_worker.runner.ranks.pmi import Pmi
from idlegrid_worker.runner.ranks.server import Server
from idlegrid_worker.runner.watch import GRACE

assert sys.platform == "linux"

# A rank that hangs up on PMI is usually exiting, and its status will say more.
_EXIT_PATIENCE = 0.5
_FILES_PER_RANK = 10
_HELP_EVERY = 0.1
_PAUSE_PER_COST = 50


class RankTree(ProcessTree):
    """A `Tree`, for one start. Its status is there once every rank has ended."""

    def __init__(self, request: Request, wakeup: int, stdout: Capture, stderr: Capture) -> None:
        super().__init__(wakeup, stdout, stderr)
        self._spool = request["spool"]
        self._plan = request["ranks"]
        self._success = self._worst = request.get("success_code", 0)
        self._pmi = Pmi(self._plan["counts"], self._tell)
        self._server: Server | None = None
        self._running: dict[int, Rank] = {}
        self._logs: list[Capture] = []
        """An unfinished last line waits for the end, so that no other rank's is joined to it."""

        self._left_at: dict[int, float] = {}
        self._is_ending = self._is_dismissed = False
        self._terminate_at = self._kill_at = self._abandoned_at = self._help_at = math.inf
        self._census = descendants.Census()

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        ranks = self._plan["own"]
        _allow_files(_FILES_PER_RANK * sum(self._plan["counts"]))
        self._server = server = Server(self._pmi, (rank["number"] for rank in ranks), self._on_left)
        self._poller.register(server, select.POLLIN)
        self._note_agent()
        for rank in ranks:
            own = {**environment, **rank["environment"], **server.environment(rank["number"])}
            own.pop("PMI_FD", None)
            self._start_one(rank["command"], own, programs.input_path(rank["stdin"]), self._logs_of(rank))
            self._running[self._pid] = rank

    def wait(self, seconds: float) -> str | None:
        due = min(self._terminate_at, self._kill_at, self._abandoned_at, self._help_at, *self._left_at.values())
        order = super().wait(min(seconds, due - time.monotonic()))
        self._keep_time(time.monotonic())
        return order

    def terminate(self) -> None:
        self._is_ending = True
        super().terminate()

    def finish(self) -> None:
        self._is_ending = True
        try:
            super().finish()
            for log in self._logs:
                log.complete()
        finally:
            if server := self._server:
                self._server = None
                self._poller.unregister(server)
                server.close()

    def _logs_of(self, rank: Rank) -> tuple[Capture, Capture]:
        logs: dict[Capture, Capture] = {}
        for stream, joint in zip(("stdout", "stderr"), self._captures, strict=True):
            own = Capture(self._spool, own_file(rank, stream), always_spooled=True)
            is_alone = self._plan["counts"] == [1]
            logs.setdefault(joint, RankLog(joint, own if stream in rank["streams"] else None, is_alone=is_alone))
        return logs[self._captures[0]], logs[self._captures[1]]

    def _keep_time(self, now: float) -> None:
        if self._server and now >= self._terminate_at:
            # What has happened by itself may be the cause of it all.
            self._server.serve()
            self._reap()
        for rank in [rank for rank, due in self._left_at.items() if now >= min(due, self._terminate_at)]:
            del self._left_at[rank]
            self._tell(RankNews(rank=rank, unfinalized=True))
        if self._server is None or not self._pmi.waiting:
            self._help_at = math.inf
        elif self._help_at == math.inf:
            self._help_at = now + _HELP_EVERY
        elif now >= self._help_at:
            self._help_waiting(self._server)
        if now >= self._terminate_at:
            self._terminate_at, self._kill_at = math.inf, now + GRACE
            self.terminate()
        if now >= self._kill_at:
            self._kill_all()
        if now >= self._abandoned_at and not select.select([channel.CHANNEL], [], [], 0)[0]:
            raise JobError(Reason.RANK_LOST, "its worker stood still")

    def _help_waiting(self, server: Server) -> None:
        began = time.process_time()
        ucx.answer_for_waiting([process.pid for process in self._census.descendants()], server.waiting())
        self._help_at = time.monotonic() + max(_HELP_EVERY, (time.process_time() - began) * _PAUSE_PER_COST)

    def _note_agent(self) -> None:
        self._abandoned_at = time.monotonic() + self._plan["patience"]

    def _hear(self) -> str | None:
        self._note_agent()
        match channel.receive():
            case str(order):
                return order
            case ("release", dict(values)) if self._server:
                self._server.release(values)
            case ("dismiss", float(linger)) if not self._is_dismissed:
                self._is_dismissed, self._terminate_at = True, time.monotonic() + linger
        return None

    def _attend(self, descriptor: int) -> None:
        if self._server:
            self._server.serve()

    def _on_end(self, pid: int, code: int) -> None:
        if (rank := self._running.pop(pid, None)) is None:
            return
        if self._server and not self._is_ending:
            # It may have asked to abort with its last breath.
            self._server.serve()
        self._left_at.pop(number := rank["number"], None)
        self._tell(RankNews(rank=number, status=code, unfinalized=number in self._pmi.within))
        if self._worst == self._success and rank["decides"] and not self._is_dismissed:
            self._worst = code
        if not self._running:
            self.status = self._worst

    def _on_left(self, rank: int) -> None:
        self._left_at[rank] = time.monotonic() + _EXIT_PATIENCE

    def _tell(self, news: RankNews) -> None:
        if not self._is_ending:
            channel.send({"news": news})

    def _new_pipe(self, capture: Capture) -> int:
        self._logs.append(capture)
        return super()._new_pipe(capture)


def _allow_files(more: int) -> None:
    """For the pipes here, and for the sockets by which a rank reaches each of the others."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 512 + more)), hard))
