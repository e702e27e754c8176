"""What an attempt costs: what it asked for, times the time that it ran, at the prices of each of its workers."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_coordinator.core.accounts.account import Stint
from idlegrid_model.ledgers import Amounts
from idlegrid_model.limits import GIB
from idlegrid_model.messages import Seat
from idlegrid_model.prices import HOUR, Tariff
from idlegrid_model.shapes import Shape


class Terms(Protocol):
    """A proposal, an open assignment, or what is remembered of one."""

    @property
    def tariff(self) -> Tariff: ...

    @property
    def seats(self) -> list[Seat]: ...


class Charge(Struct, gc=False):
    """It accrued evenly from one time to the other."""

    seat: int
    group: str | None
    start: float
    end: float
    amounts: Amounts


def fixed(tariff: Tariff, seats: Sequence[Seat], shape: Shape, now: float) -> Tariff:
    """With what else must stay as it is when the jobs are assigned: `retry` may change a step's memory."""
    if tariff.prepaid_seconds or any(seat.tariff.prepaid_seconds for seat in seats):
        tariff = replace(tariff, assigned=now)
    return replace(tariff, memory=shape.memory) if shape.memory else tariff


def memory_of(terms: Terms, shape: Shape, peak: float) -> float:
    """Of each rank. A job that asked for none is charged for the most that it used."""
    return terms.tariff.memory or shape.memory or min(max(peak, 0), 2**62) / (shape.ranks or 1)


def charges(terms: Terms, shape: Shape, stint: Stint) -> list[Charge]:
    """The attempt is counted in the last of its first worker's."""
    start, end, made = stint.start, stint.end, []
    if not (terms.seats or (tariff := terms.tariff).prepaid_seconds):
        return [Charge(0, tariff.group, start, end, _amounts(tariff, shape, stint, 1, tariff.prices.cpu, attempts=1))]
    for seat, (tariff, ranks) in enumerate(_seats(terms)):
        paid_until = (terms.tariff.assigned or start) + tariff.prepaid_seconds if tariff.prepaid_seconds else start
        paid = 0.0 if paid_until <= start else 1.0 if paid_until >= end else (paid_until - start) / (end - start)
        if paid > 0:
            amounts = _amounts(tariff, shape, stint, ranks * paid, cpu_price=0.0)
            made.append(Charge(seat, tariff.group, start, min(paid_until, end), amounts))
        if paid < 1:
            amounts = _amounts(tariff, shape, stint, ranks * (1 - paid), cpu_price=tariff.prices.cpu)
            made.append(Charge(seat, tariff.group, max(paid_until, start), end, amounts))
        made[-1].amounts.attempts = int(seat == 0)
    return made


def cost_of(terms: Terms, shape: Shape, stint: Stint) -> float:
    return sum(charge.amounts.cost for charge in charges(terms, shape, stint))


def _seats(terms: Terms) -> list[tuple[Tariff, int]]:
    return [(seat.tariff, seat.ranks) for seat in terms.seats] if terms.seats else [(terms.tariff, 1)]


def _amounts(tariff: Tariff, shape: Shape, stint: Stint, ranks: float, cpu_price: float, attempts: int = 0) -> Amounts:
    seconds = stint.seconds * ranks
    cpu, memory, gpu = shape.cpus * seconds, stint.memory * seconds, shape.gpus * seconds
    cost = (cpu_price * cpu + tariff.prices.memory * memory / GIB + tariff.prices.gpu * gpu) / HOUR
    return Amounts(attempts, cpu, stint.measured_cpu_seconds * ranks / (shape.ranks or 1), memory, gpu, cost)
