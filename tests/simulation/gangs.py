"""What passes between the workers of an MPI attempt. They meet, or give up; and when one ends, so do the others."""

import hashlib

from idlegrid_model.reach import Finding, Listener, Reachability
from idlegrid_model.states import Outcome

MEETING = 30


class Meeting:
    def __init__(self, world):
        self._world = world
        self._present = {}
        self._outcome = None

    def join(self, worker, job):
        """Returns the timer after which it gives up."""
        gang = job.assignment.gang
        self._present[gang.own] = (worker, job)
        worker.process.at_death.append(lambda: job in worker.running and self.leave(job, Outcome.LOST))
        if len(self._present) == len(gang.members) and self._outcome is None:
            leader, leading = self._present[0]
            leader.process.call_at(self._world.loop.now, self._begin, leader, leading)
        return worker.process.call_at(self._world.loop.now + MEETING, self._give_up, worker, job)

    def leave(self, job, outcome):
        """Only the leader hears a member, so until it is there nobody else does."""
        del self._present[job.assignment.gang.own]
        if self._outcome is None:
            self._outcome = outcome
            for worker, other in self._present.values() if 0 in (*self._present, job.assignment.gang.own) else ():
                worker.process.call_at(self._world.loop.now + self._world.latency(), worker.end_part, other, outcome)

    def _begin(self, leader, job):
        if self._outcome is None:
            self._world.seen["gang on several workers"] += len(self._present) > 1
            for worker, part in self._present.values():
                if part is not job:
                    worker.running[part].cancel()
            leader.running[job].cancel()
            leader.run(job)

    def _give_up(self, worker, job):
        self._world.seen["gang that never met"] += job in worker.running
        worker.end_part(job, Outcome.LOST)


def reachability(session, number, known, order):
    """Every probe succeeds at once."""
    listener = Listener(hashlib.sha256(session.encode()).digest()[:16], 7000, (f"10.0.0.{number + 1}/24",), session)
    findings = {*(known.findings if known else ()), *(Finding(probe.listener, 1) for probe in order.probes)}
    told = tuple(sorted(findings, key=lambda each: each.listener))
    return Reachability(len(told) + 1, listener, findings=told)
