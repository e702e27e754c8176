"""What every member of a gang does: it runs its ranks when the leader says so, and tells what becomes of them."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

from idlegrid_model.gangs import Gang
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Outcome, Reason
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.errors import JobError, as_job_error
from idlegrid_worker.execution.runners import Runner
from idlegrid_worker.gang.launch import LOOPBACK, Network, request_of_ranks
from idlegrid_worker.gang.link import BEAT_EVERY
from idlegrid_worker.gang.messages import (
    Deliver,
    Delivered,
    Exited,
    Go,
    Halt,
    News,
    Over,
    Ready,
    Release,
    ToLeader,
    ToMembers,
    Trouble,
)
from idlegrid_worker.jobs import Interruption, Job
from idlegrid_worker.machine.interfaces import interface_of
from idlegrid_worker.results.delivery import deliver_outputs
from idlegrid_worker.results.verdicts import verdict
from idlegrid_worker.runner.messages import EVICT, STOP, Cue, Reply, Request
from idlegrid_worker.tasks import spawn

if TYPE_CHECKING:
    from idlegrid_worker.peers.listening import Peers

MEETING = 30.0
"""From a member's assignment until it must have reached its leader."""

# A member that has to leave waits so long for the others, once its own ranks have gone.
_PARTING = 2.0

# Ranks that have all ended disturb no owner, but these want the room.
_ENDS_DELIVERY = (Reason.CANCELLED, Reason.RESERVED)


class Host(NamedTuple):
    """What a member needs of its worker."""

    peers: "Peers"
    transfers: Transfers
    spool: str
    on_go: Callable[[], None]
    on_end: Callable[[Ended, Reply], None]


class Member(ABC):
    def __init__(self, job: Job, gang: Gang, host: Host) -> None:
        self._job = job
        self._gang = gang
        self._host = host
        self._tasks: list[asyncio.Task[None]] = []
        self._go: Go | None = None
        self._runner: Runner | None = None
        self._started_at: float | None = None
        self._is_ready = self._is_halted = self._is_delivering = self._is_closed = False
        self._reply: Reply = {}
        self._own: Ended | None = None
        """Of the ranks here, once they have gone or will not start."""

        self._over: Ended | None = None

    def request(self, build: Callable[[Job], Request]) -> Request | None:
        """Once the inputs are here. None until the others have theirs. Raises JobError."""
        if self._own is not None:
            return None
        if self._go is None:
            if not self._is_ready:
                self._is_ready = True
                self._tell(Ready())
            return None
        endpoint = self._gang.members[self._gang.own].endpoint
        interface = interface_of(endpoint.address if endpoint else LOOPBACK)
        network = Network(interface, self._host.peers.ports, self._go.shares_kernel, self._go.port)
        return request_of_ranks(self._job, self._gang, network, build)

    def attach(self, runner: Runner) -> None:
        self._runner, self._started_at = runner, time.monotonic()
        runner.on_news = lambda news: self._tell(News(news))
        self._spawn(self._reassure(runner))

    def on_reply(self, reply: Reply | None) -> None:
        """With None, the runner has started nothing, and another will be asked."""
        self._runner = None
        if self._own is None and (reply is not None or self._is_halted):
            self._reply = reply = reply or {}
            self._own = verdict(self._job, reply)
            self._own.removed = reply.get("removed", [])
            self._spawn(self._report(self._own))
            self._end_if_over()

    def interrupt(self, why: Interruption) -> bool:
        """False if no rank was started here, so that there is nothing to wait for."""
        if self._is_delivering and why.reason not in _ENDS_DELIVERY:
            return True
        self._tell(Trouble(*(self._job.stopping or why)))
        if self._started_at is None:
            return False
        self._halt(EVICT if why.is_eviction else STOP)
        if self._own is not None:
            self._spawn(self._part())
        return True

    def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()

    @abstractmethod
    def _tell(self, message: ToLeader) -> None: ...

    @abstractmethod
    def _stop_waiting(self) -> None: ...

    @abstractmethod
    def _result(self, own: Ended, over: Ended) -> Ended:
        """What this worker reports."""

    async def _pass_on_logs(self) -> None:
        """The last of them."""
        return

    def _hear(self, message: ToMembers) -> None:
        match message:
            case _ if self._is_closed or self._over:
                pass
            case Go():
                self._go = message
                self._host.on_go()
            case Release() if self._runner:
                self._runner.order(("release", message.values))
            case Halt():
                self._halt(("dismiss", message.linger) if message.how == "dismiss" else message.how)
            case Deliver():
                self._is_delivering = True
                self._spawn(self._deliver())
            case Over():
                self._over = message.ended
                self._halt(EVICT)
                self._end_if_over()

    def _halt(self, order: str | Cue) -> None:
        self._is_halted = True
        if self._runner:
            self._runner.order(order)
        else:
            self.on_reply({})

    async def _report(self, own: Ended) -> None:
        await self._pass_on_logs()
        self._tell(Exited(own, self._reply.get("unmatched", {})))
        if self._job.stopping:
            await self._part()

    async def _part(self) -> None:
        await asyncio.sleep(_PARTING)
        self._stop_waiting()

    async def _deliver(self) -> None:
        host, outputs = self._host, self._reply.get("outputs", [])
        try:
            files = await deliver_outputs(host.transfers, self._job.assignment.owner, outputs, host.spool)
        except (JobError, OSError) as error:
            fault, files = as_job_error(error), []
            self._tell(Trouble(fault.reason, str(fault)))
        self._tell(Delivered(files))

    async def _reassure(self, runner: Runner) -> None:
        while self._runner is runner:
            runner.order(("beat",))
            await asyncio.sleep(BEAT_EVERY)

    def _end_if_over(self) -> None:
        if self._own and self._over and not self._is_closed:
            self.close()
            spawn(self._end(self._own, self._over))

    async def _end(self, own: Ended, over: Ended) -> None:
        await asyncio.wait(self._tasks)
        ended = self._result(own, over)
        # A member that was lost has not said for how long its ranks ran.
        if ended.outcome not in (Outcome.SUCCEEDED, Outcome.FAILED) and self._started_at is not None:
            ended.seconds = round(time.monotonic() - self._started_at, 6)
        self._host.on_end(ended, {**self._reply, "outputs": [], "removed": ended.removed})

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        if self._is_closed:
            work.close()
        else:
            self._tasks.append(spawn(work))


def kernel_id() -> str:
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return ""
