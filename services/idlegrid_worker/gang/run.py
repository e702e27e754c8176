"""The run of an MPI job on one worker, which starts and ends when its gang does."""

from collections.abc import Callable
from functools import partial

from idlegrid_model.gangs import Gang
from idlegrid_model.protocol import Ended
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.execution.run import Build, OnEnd, Run
from idlegrid_worker.execution.runners import Runner
from idlegrid_worker.gang.follower import Follower
from idlegrid_worker.gang.leader import Leader
from idlegrid_worker.gang.member import Host
from idlegrid_worker.jobs import Exit, Interruption, Job
from idlegrid_worker.peers.listening import Peers
from idlegrid_worker.runner.messages import Reply, Request


class GangRun(Run):
    def __init__(
        self,
        job: Job,
        new_spool: Callable[[], str],
        on_end: OnEnd,
        *,
        gang: Gang,
        peers: Peers,
        transfers: Transfers,
        on_go: Callable[[], None],
    ) -> None:
        super().__init__(job, new_spool, on_end)
        self.spool = new_spool()
        self._leads = gang.own == 0
        host = Host(peers, transfers, self.spool, on_go, self._on_gang_end)
        self._member = (Leader if self._leads else Follower)(job, gang, host)

    @property
    def keeps_logs(self) -> bool:
        return self._leads

    def request(self, build: Build) -> Request | None:
        return self._member.request(partial(build, self.spool))

    def on_launch(self, runner: Runner) -> None:
        super().on_launch(runner)
        self._member.attach(runner)

    def on_reply(self, reply: Reply | None) -> None:
        self._member.on_reply(reply)

    def interrupt(self, why: Interruption) -> bool:
        return self._member.interrupt(why)

    def hold_still(self, still: bool) -> None:
        """The other ranks could not wait for these, so the job is evicted instead."""

    def close(self) -> None:
        super().close()
        self._member.close()

    def _on_gang_end(self, ended: Ended, reply: Reply) -> None:
        seconds = ended.seconds if "status" in reply else None
        self._on_end(self.job, Exit(reply, self.spool, seconds, self.machine_fault, ended))
