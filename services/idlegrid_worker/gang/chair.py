"""The leader's decisions. It is told what the members say, and returns what to tell them all."""

from collections.abc import Callable

from idlegrid_model.files import File, listing_bytes
from idlegrid_model.gangs import Gang
from idlegrid_model.limits import MAX_LISTING_BYTES, MIB
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.template import Template
from idlegrid_worker.errors import JobError
from idlegrid_worker.gang import causes
from idlegrid_worker.gang.causes import Cause
from idlegrid_worker.gang.merging import merge_ends, merge_outputs
from idlegrid_worker.gang.messages import (
    Deliver,
    Delivered,
    Exited,
    Go,
    Halt,
    Join,
    News,
    Over,
    Ready,
    Release,
    ToLeader,
    ToMembers,
    Trouble,
)
from idlegrid_worker.results.verdicts import fail, shown_notes
from idlegrid_worker.runner.messages import RankNews

# When rank 0 ends the job, the others are usually about to end too, and have yet to write what they have buffered.
_LINGER = 2.0

# The leader's agent holds a copy for each member. MPICH puts about a kB for each rank, at most.
_MOST_BYTES_PER_BARRIER = 8 * MIB


class Chair:
    def __init__(self, gang: Gang, template: Template, free_port: Callable[[], int]) -> None:
        self.has_started = False
        self.halt: Halt | None = None
        self.over: Over | None = None
        self._gang = gang
        self._template = template
        self._free_port = free_port
        self._members = frozenset(range(len(gang.members)))
        self._kernels: dict[int, str] = {}
        self._ready: set[int] = set()
        self._gone: set[int] = set()
        self._waiting: dict[int, dict[str, str]] = {}
        self._put_bytes = 0
        self._faults: dict[int, Cause] = {}
        self._aborted: set[int] = set()
        self._ended_ranks: list[int] = []
        self._cause: Cause | None = None
        self._kept_for_the_end: Cause | None = None
        self._exits: dict[int, Exited] = {}
        self._deliveries: dict[int, list[File]] | None = None

    @property
    def absent(self) -> frozenset[int]:
        return self._members.difference(self._kernels)

    @property
    def unready(self) -> frozenset[int]:
        return self._members - self._ready

    def hear(self, member: int, message: ToLeader) -> list[ToMembers]:
        match message:
            case Join():
                self._kernels[member] = message.kernel
            case Ready():
                self._ready.add(member)
            case News():
                self._note_rank(message.of)
            case Trouble():
                self._blame(causes.of_member(self._gang, member, message.reason, message.message))
            case Exited(ended):
                self._exits[member] = message
                if ended.reason and ended.reason not in causes.OF_A_RANK:
                    self._blame(causes.of_member(self._gang, member, ended.reason, ended.message or ""))
            case Delivered() if self._deliveries is not None:
                self._deliveries[member] = message.outputs
        return self._advance()

    def lose(self, member: int, how: str) -> list[ToMembers]:
        self._gone.add(member)
        has_done_its_part = member in (self._deliveries or ()) or (self._cause and member in self._exits)
        if not has_done_its_part:
            self._blame(causes.loss(self._gang, member, how))
        return self._advance()

    def give_up(self, cause: Cause) -> list[ToMembers]:
        self._blame(cause)
        return self._advance()

    def stop_waiting(self) -> list[ToMembers]:
        """For the others, once there is a cause."""
        self._gone |= self._members - {0}
        return self._advance()

    def _blame(self, cause: Cause) -> None:
        if self._cause is None or cause.remoteness < self._cause.remoteness:
            self._cause = cause

    def _note_rank(self, news: RankNews) -> None:
        rank, ending = news["rank"], self._template.mpi_ends
        if rank in self._aborted or self._is_ended_by_rank_0:
            return
        if "aborted" in news:
            self._aborted.add(rank)
        if "waits_with" in news:
            self._note_waiting(rank, news["waits_with"])
        if "status" in news:
            self._ended_ranks.append(rank)
        if cause := causes.of_rank(self._gang, self._template, news):
            self._faults.setdefault(rank, cause)
            if ending == "any-failure" or "aborted" in news or news.get("unfinalized"):
                self._blame(cause)
            elif rank == 0:
                self._kept_for_the_end = cause
        if self._waiting and self._ended_ranks and not self._cause and not self._is_ended_by_rank_0:
            self._blame(causes.desertion(self._gang, self._ended_ranks[0]))

    def _note_waiting(self, rank: int, put: dict[str, str]) -> None:
        self._put_bytes += sum(map(len, (*put, *put.values())))
        if self._put_bytes > _MOST_BYTES_PER_BARRIER:
            self._blame(causes.excess(_MOST_BYTES_PER_BARRIER))
        else:
            self._waiting[rank] = put

    @property
    def _is_ended_by_rank_0(self) -> bool:
        return self._template.mpi_ends == "rank-0" and 0 in self._ended_ranks

    def _advance(self) -> list[ToMembers]:
        if self.over:
            return []
        said: list[ToMembers] = []
        if not (self.has_started or self._cause or self.unready):
            said += self._start()
        if (halt := self._halt_needed()) != self.halt and halt:
            said.append(halt)
            self.halt = halt
        if len(self._waiting) == self._gang.size:
            said.append(Release({key: value for put in self._waiting.values() for key, value in put.items()}))
            self._waiting, self._put_bytes = {}, 0
        return said + self._wind_up()

    def _start(self) -> list[ToMembers]:
        try:
            port = self._free_port()
        except OSError as error:
            self._blame(causes.loss(self._gang, 0, f"it has no free port ({error})"))
            return []
        self.has_started = True
        return [Go(port, shares_kernel=len({*self._kernels.values()}) < len(self._members))]

    def _halt_needed(self) -> Halt | None:
        if (cause := self._cause) is None:
            return Halt("dismiss", _LINGER) if self._is_ended_by_rank_0 else None
        return Halt("dismiss" if cause.is_failure else "stop" if cause.reason is Reason.CANCELLED else "evict")

    def _wind_up(self) -> list[ToMembers]:
        awaited = self._kernels.keys() - self._gone if self._cause else self._members
        if not awaited <= self._exits.keys():
            return []
        if self._keeps_outputs():
            if self._deliveries is None:
                self._deliveries = {}
                return [Deliver()]
            if not awaited <= self._deliveries.keys():
                return []
        self.over = Over(self._result())
        return [self.over]

    def _keeps_outputs(self) -> bool:
        cause = self._final_cause()
        return cause is None or (self.has_started and cause.is_failure and self._template.transfer is not None)

    def _final_cause(self) -> Cause | None:
        return self._cause or self._kept_for_the_end or self._missing_output()

    def _missing_output(self) -> Cause | None:
        for rule, message in self._exits[0].unmatched.items():
            if all(rule in each.unmatched for each in self._exits.values()):
                return Cause(Reason.OUTPUT_MISSING, message, self._template.success_code)
        return None

    def _result(self) -> Ended:
        ended, cause = merge_ends([self._exits[member].ended for member in sorted(self._exits)]), self._final_cause()
        if self._deliveries and self._keeps_outputs():
            delivered = {self._gang.ranks_of(member)[0]: files for member, files in self._deliveries.items()}
            ended.outputs, notes = merge_outputs(delivered)
            ended.notes = notes + ended.notes
        if listing_bytes(ended.outputs) + sum(map(len, ended.removed)) > MAX_LISTING_BYTES:
            too_many = f"{len(ended.outputs):,} outputs are too many for one job; pack them in archives"
            ended.outputs, ended.removed, cause = [], [], Cause(Reason.OUTPUT_INVALID, too_many)
        if cause is None or cause.is_failure:
            ended.notes += [fault.message for fault in self._faults.values() if fault != cause]
        ended.outcome, ended.notes = Outcome.SUCCEEDED, shown_notes(ended.notes)
        if (status := cause.status if cause else self._template.success_code) is not None:
            ended.exit_code, ended.signal = (status, None) if status >= 0 else (None, -status)
        if cause:
            fail(ended, JobError(cause.reason, cause.message))
        return ended
