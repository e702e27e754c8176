"""Giving each of an MPI attempt's workers its part."""

import secrets

from idlegrid_coordinator.core.jobs import assignments
from idlegrid_coordinator.core.mpi.spans import Span
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model.messages import Proposal

_SECRET_BYTES = 32


def seats_all_ranks(proposal: Proposal) -> bool:
    seats = proposal.seats
    return (
        sum(seat.ranks for seat in seats) == proposal.shape.ranks
        and seats[0].to == proposal.to
        and len({seat.to.worker for seat in seats}) == len({seat.to.session for seat in seats}) == len(seats)
        and all(seat.ranks > 0 and (seat.endpoint is not None or len(seats) == 1) for seat in seats)
    )


def open_parts(partition: Partition, leader: OpenAssignment, proposal: Proposal) -> list[OpenAssignment]:
    span = Span(bytes.fromhex(secrets.token_hex(_SECRET_BYTES)), proposal.seats)
    span.join(0, leader)
    for member, seat in enumerate(proposal.seats[1:], start=1):
        part = assignments.open_assignment(partition, leader.sequence, leader.step, seat.to, leader.platform)
        part.attempts, part.tariff, part.may_have_arrived = dict(leader.attempts), seat.tariff, False
        span.join(member, part)
        partition.pending.assignments[part] = None
    return list(span.parts.values())
