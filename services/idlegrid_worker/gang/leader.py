"""The first member. It does what the chair decides, and keeps the job's logs."""

import asyncio
import contextlib
import os

import msgspec
from msgspec.structs import replace

from idlegrid_model.files import Stream
from idlegrid_model.gangs import Gang
from idlegrid_model.limits import KIB, MAX_LOG_BYTES, MIB
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Reason
from idlegrid_model.units import format_duration
from idlegrid_worker.errors import JobError, as_job_error
from idlegrid_worker.gang import causes, open_mpi
from idlegrid_worker.gang.chair import Chair
from idlegrid_worker.gang.credible import is_credible
from idlegrid_worker.gang.link import BrokenError, Link
from idlegrid_worker.gang.member import MEETING, Host, Member, kernel_id
from idlegrid_worker.gang.messages import Beat, Exited, Join, Over, Printed, ToLeader, ToMembers, Trouble
from idlegrid_worker.jobs import Job
from idlegrid_worker.results.verdicts import verdict
from idlegrid_worker.runner.files.streams import read_spooled, spooled_size, too_long
from idlegrid_worker.runner.ranks.logs import JointLog
from idlegrid_worker.tasks import in_thread, spawn

_DECODER: "msgspec.msgpack.Decoder[ToLeader | Beat]" = msgspec.msgpack.Decoder(ToLeader | Beat)

_FETCHING = 600.0
_SLOWEST_FETCH_RATE = MIB / 4
_LAST_WORDS = 64 * KIB


class Leader(Member):
    def __init__(self, job: Job, gang: Gang, host: Host) -> None:
        super().__init__(job, gang, host)
        self._chair = Chair(gang, job.assignment.template, host.peers.free_port)
        self._links: dict[int, Link[ToLeader]] = {}
        self._stop_expecting = host.peers.expect(gang.secret, self._on_caller) if gang.members[1:] else lambda: None
        self._tell(Join(0, kernel_id()))
        self._spawn(self._keep_time())

    def close(self) -> None:
        if self._is_closed:
            return
        if self._chair.over is None:
            self._tell(Trouble(Reason.RANK_LOST, "its worker gave the job back"))
            self._tell(Exited(verdict(self._job, {})))
            self._stop_waiting()
        super().close()
        # Those that have yet to come are told that it is over, and need not try for as long as they would.
        asyncio.get_running_loop().call_later(MEETING if self._chair.absent else 0, self._stop_expecting)

    def _tell(self, message: ToLeader) -> None:
        self._announce(self._chair.hear(0, message))

    def _stop_waiting(self) -> None:
        self._announce(self._chair.stop_waiting())

    def _result(self, own: Ended, over: Ended) -> Ended:
        stdout, stderr = (Stream(size=spooled_size(self._host.spool, name)) for name in ("stdout", "stderr"))
        ended = replace(over, stdout=stdout, stderr=stderr)
        if ended.reason in causes.OF_A_RANK and open_mpi.has_stopped(_last_words(self._host.spool)):
            ended.message = f"{ended.message}; {open_mpi.ADVICE}"
        return ended

    def _announce(self, messages: list[ToMembers]) -> None:
        for message in messages:
            for link in self._links.values():
                link.send(_for_followers(message))
            asyncio.get_running_loop().call_soon(self._hear, message)

    async def _keep_time(self) -> None:
        await asyncio.sleep(MEETING)
        if self._chair.absent and not self._chair.halt:
            self._host.peers.doubt()
            late = f"did not reach {self._gang.members[0].worker} within {format_duration(MEETING)}"
            self._announce(self._chair.give_up(causes.absence(self._gang, self._chair.absent, late)))
        patience = _FETCHING + sum(file.size for file in self._job.assignment.files()) // _SLOWEST_FETCH_RATE
        await asyncio.sleep(patience - MEETING)
        if self._chair.unready:
            late = f"did not get the inputs within {format_duration(patience)}"
            self._announce(self._chair.give_up(causes.absence(self._gang, self._chair.unready, late)))

    def _on_caller(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        spawn(self._admit(Link(reader, writer, _DECODER)))

    async def _admit(self, link: Link[ToLeader]) -> None:
        with contextlib.suppress(BrokenError):
            join = await link.receive()
            if self._chair.over:
                link.send(_for_followers(self._chair.over))
            elif isinstance(join, Join) and join.member in self._chair.absent:
                if self._chair.halt:
                    link.send(self._chair.halt)
                self._links[join.member] = link
                self._announce(self._chair.hear(join.member, join))
                self._spawn(self._listen(join.member, link))
                self._tasks[-1].add_done_callback(lambda _: link.close())
                return
        link.close()

    async def _listen(self, member: int, link: Link[ToLeader]) -> None:
        try:
            while True:
                if isinstance(message := await link.receive(), Printed):
                    await self._keep(message)
                elif is_credible(message, self._gang.ranks_of(member)):
                    self._announce(self._chair.hear(member, message))
                else:
                    raise BrokenError("it told of what cannot be")
        except BrokenError as error:
            if error.casts_doubt:
                self._host.peers.doubt()
            del self._links[member]
            self._announce(self._chair.lose(member, str(error)))

    async def _keep(self, printed: Printed) -> None:
        try:
            await in_thread(_append, self._host.spool, printed)
        except (JobError, OSError) as error:
            fault = as_job_error(error)
            self._tell(Trouble(fault.reason, str(fault)))


def _for_followers(message: ToMembers) -> ToMembers:
    if isinstance(message, Over):
        return Over(replace(message.ended, outputs=[], removed=[], notes=[], result=None))
    return message


def _last_words(spool: str) -> bytes:
    with contextlib.suppress(OSError):
        return read_spooled(spool, "stderr", max(0, spooled_size(spool, "stderr") - _LAST_WORDS), _LAST_WORDS)
    return b""


def _append(spool: str, printed: Printed) -> None:
    if spooled_size(spool, printed.stream) + len(printed.data) > MAX_LOG_BYTES:
        raise too_long(printed.stream)
    os.makedirs(spool, exist_ok=True)
    with open(os.open(f"{spool}/{printed.stream}", JointLog.opening, 0o600), "wb") as log:
        log.write(printed.data)
