"""Sets of slots as the bits of an int, and tables of such sets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, count

_FEW = 12
_ONE = ord("1")
_DIGITS_TO_FLAGS = bytes.maketrans(b"01", b"\0\1")


def members(bits: int) -> Iterator[int]:
    """The slots in a set, lowest first."""
    size = bits.bit_count()
    if size <= _FEW:
        return _peeled(bits)
    digits = bin(bits)[:1:-1]
    if size * 8 < len(digits):
        return _found(digits)
    return compress(count(), digits.encode().translate(_DIGITS_TO_FLAGS))


def _peeled(bits: int) -> Iterator[int]:
    slots = []
    while bits:
        slots.append(bits.bit_length() - 1)
        bits ^= 1 << slots[-1]
    return reversed(slots)


def _found(digits: str) -> Iterator[int]:
    slot = -1
    while (slot := digits.find("1", slot + 1)) >= 0:
        yield slot


def set_of(slots: list[int]) -> int:
    if len(slots) <= _FEW:
        bits = 0
        for slot in slots:
            bits |= 1 << slot
        return bits
    digits = bytearray(b"0") * (max(slots) + 1)
    for slot in slots:
        digits[slot] = _ONE
    return int(digits[::-1], 2)


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def without(bits: int, unwanted: int) -> int:
    # `bits & ~unwanted` takes twice as long, because Python complements a negative number on the way in and out.
    return bits ^ (bits & unwanted)


def transposed(lines: Mapping[int, int]) -> dict[int, int]:
    """For each slot that is in some of the lines, the set of those lines."""
    alike: defaultdict[int, list[int]] = defaultdict(list)
    for line, bits in lines.items():
        if bits:
            alike[bits].append(line)
    if not alike:
        return {}
    height, width = max(lines) - min(lines) + 1, max(alike).bit_length()
    # Setting one bit in Python costs as much as moving some tens of digits in C.
    if sum(map(int.bit_count, alike)) * 30 > (height + 100) * (width + 100):
        return _transposed_as_text(lines)
    crossing: dict[int, int] = {}
    for bits, equal_lines in alike.items():
        mark = set_of(equal_lines)
        for slot in members(bits):
            crossing[slot] = crossing.get(slot, 0) | mark
    return crossing


def _transposed_as_text(lines: Mapping[int, int]) -> dict[int, int]:
    used = 0
    for bits in lines.values():
        used |= bits
    first_line, first_slot, last_slot = min(lines), lowest(used), used.bit_length() - 1
    width = last_slot - first_slot + 1
    layout = f"0{width}b"
    text = "".join([format(lines.get(line, 0) >> first_slot, layout) for line in range(max(lines), first_line - 1, -1)])
    return {slot: int(text[last_slot - slot :: width], 2) << first_line for slot in members(used)}


class Relation:
    """A set of pairs, kept both by its first member and, as `inverse`, by its second."""

    def __init__(self, inverse: Relation | None = None) -> None:
        self.lines: defaultdict[int, int] = defaultdict(int)
        self.inverse: Relation = inverse or Relation(self)

    def assign(self, lines: Mapping[int, int], within: int) -> None:
        """Replaces the part of each line that is `within`."""
        self.flip({slot: (self.lines[slot] ^ bits) & within for slot, bits in lines.items()})

    def flip(self, changes: Mapping[int, int]) -> None:
        for lines, flips in ((self.lines, changes), (self.inverse.lines, transposed(changes))):
            for slot, bits in flips.items():
                lines[slot] ^= bits


class Postings(dict[str, int]):
    """The slots filed under each name. A name goes with its last slot."""

    def add(self, names: Iterable[str], bits: int) -> None:
        for name in names:
            self[name] = self.get(name, 0) | bits

    def discard(self, names: Iterable[str], bits: int) -> None:
        for name in names:
            if rest := without(self.pop(name, 0), bits):
                self[name] = rest

    def take(self, bits: int) -> Postings:
        """Moves these slots to postings of their own."""
        taken = Postings({name: slots & bits for name, slots in self.items()})
        self.discard(taken, bits)
        return taken

    def under(self, names: Iterable[str]) -> int:
        found = 0
        if self:
            for name in names:
                found |= self.get(name, 0)
        return found
