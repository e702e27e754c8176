"""A member other than the first. Its ranks' output waits in its own spool until the leader can take it."""

import asyncio
import contextlib
import time

import msgspec
from msgspec.structs import replace

from idlegrid_model.files import Stream, StreamName
from idlegrid_model.gangs import Endpoint, Gang
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Reason
from idlegrid_model.units import format_duration
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.gang import causes
from idlegrid_worker.gang.link import BrokenError, Link
from idlegrid_worker.gang.member import MEETING, Host, Member, kernel_id
from idlegrid_worker.gang.messages import Beat, Halt, Join, Over, Printed, ToLeader, ToMembers, Trouble
from idlegrid_worker.jobs import Job
from idlegrid_worker.results.verdicts import fail
from idlegrid_worker.runner.files.streams import read_spooled, spooled_size
from idlegrid_worker.runner.ranks.logs import LONGEST_LINE, whole_lines
from idlegrid_worker.tasks import in_thread, pauses

_DECODER: "msgspec.msgpack.Decoder[ToMembers | Beat]" = msgspec.msgpack.Decoder(ToMembers | Beat)
_STREAMS: tuple[StreamName, ...] = ("stdout", "stderr")
_CHUNK = 4 * LONGEST_LINE
_LOOK_EVERY = 0.1

# For the rest of the logs of an attempt that is cut short.
_LOG_PATIENCE = 1.0


class Follower(Member):
    def __init__(self, job: Job, gang: Gang, host: Host) -> None:
        super().__init__(job, gang, host)
        self._link: Link[ToMembers] | None = None
        self._unsent: list[ToLeader] = [Join(gang.own, kernel_id())]
        self._sent = dict.fromkeys(_STREAMS, 0)
        self._sending = asyncio.Lock()
        self._is_cut_short = False
        self._spawn(self._follow())

    def _tell(self, message: ToLeader) -> None:
        if self._link:
            self._link.send(message)
        else:
            self._unsent.append(message)

    def _hear(self, message: ToMembers) -> None:
        self._is_cut_short |= isinstance(message, Halt) and message.how != "dismiss"
        super()._hear(message)

    def _stop_waiting(self) -> None:
        self._give_up("it did not answer")

    def _result(self, own: Ended, over: Ended) -> Ended:
        its_own = {name: getattr(own, name) for name in ("job", "attempt", "cpu_seconds", "peak_memory", "peak_disk")}
        return replace(over, stdout=Stream(), stderr=Stream(), **its_own)

    async def _follow(self) -> None:
        try:
            self._link = link = await self._meet()
            try:
                for message in self._unsent:
                    link.send(message)
                self._spawn(self._keep_sending_logs())
                while self._over is None:
                    self._hear(await link.receive())
            finally:
                link.close()
        except BrokenError as error:
            if error.casts_doubt:
                self._host.peers.doubt()
            self._give_up(str(error))

    async def _meet(self) -> Link[ToMembers]:
        """The leader may not have been given its assignment yet."""
        leader, deadline, waits = self._gang.members[0].endpoint, time.monotonic() + MEETING, pauses(0.01, 0.5)
        assert isinstance(leader, Endpoint)
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return Link(*await self._host.peers.dial(leader, self._gang.secret), _DECODER)
            await asyncio.sleep(next(waits))
        tried = f"{leader.address}, port {leader.port}, for {format_duration(MEETING)}"
        raise BrokenError(f"it could not be reached at {tried}", casts_doubt=True)

    def _give_up(self, how: str) -> None:
        ended = Ended(job=self._job.key.job, attempt=self._job.key.attempt, ago=0.0)
        reason, message = self._job.stopping or (Reason.RANK_LOST, causes.loss(self._gang, 0, how).message)
        fail(ended, JobError(reason, message))
        self._hear(Over(ended))

    async def _keep_sending_logs(self) -> None:
        while self._own is None:
            if not await self._send_logs():
                await asyncio.sleep(_LOOK_EVERY)

    async def _pass_on_logs(self) -> None:
        deadline = time.monotonic() + _LOG_PATIENCE
        while await self._send_logs():
            if (self._is_cut_short or self._job.stopping) and time.monotonic() > deadline:
                break

    async def _send_logs(self) -> bool:
        """A piece of each stream. False if there was none."""
        async with self._sending:
            try:
                return any([await self._send_piece(stream) for stream in _STREAMS])
            except OSError as error:
                self._tell(Trouble(Reason.WORKER_ERROR, str(machine_fault(error))))
                return False

    async def _send_piece(self, stream: StreamName) -> bool:
        is_complete, sent = self._own is not None, self._sent[stream]
        if self._link is None or spooled_size(self._host.spool, stream) <= sent:
            return False
        data = await in_thread(read_spooled, self._host.spool, stream, sent, _CHUNK)
        if not (end := len(data) if is_complete and len(data) < _CHUNK else whole_lines(data)):
            return False
        self._link.send(Printed(stream, data[:end]))
        self._sent[stream] += end
        await self._link.drain()
        return True
