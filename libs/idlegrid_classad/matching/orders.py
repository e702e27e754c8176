"""Parties sorted by a key, so that those below a key, or those with the highest, come out as a set."""

from __future__ import annotations

import sys
from array import array
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from idlegrid_classad.limits import Budget
from idlegrid_classad.matching.bitsets import members, set_of, without

_STEPS_PER_SEARCH = 4
_DIGITS = [bytes(ord("0") + (byte >> bit & 1) for byte in range(256)) for bit in range(8)]


class _Block:
    """Parties that were sorted together.

    Each one's place among the distinct keys is a binary number, and `planes` has a set for each of its digits, the
    highest first. So 10,000 parties take 14 sets, and a search takes 14 operations on them.
    """

    __slots__ = ("debt", "keyed", "keys", "planes", "size")

    def __init__(self, keys: dict[int, Any]) -> None:
        self.keys = sorted(set(keys.values()))
        self.planes = _planes(keys, self.keys) if len(self.keys) > 1 else []
        self.keyed, self.size, self.debt = set_of(list(keys)), len(keys), 0

    def split(self, key: Any, among: int) -> tuple[int, int]:
        place = bisect_left(self.keys, key)
        if place == len(self.keys):
            return among, 0
        less, equal, digit = 0, among, 1 << len(self.planes)
        for plane in self.planes:
            digit >>= 1
            ones = equal & plane
            if place & digit:
                less |= equal ^ ones
                equal = ones
            else:
                equal ^= ones
        return less, equal if self.keys[place] == key else 0

    def top(self, among: int) -> tuple[Any, int]:
        place = 0
        for plane in self.planes:
            place *= 2
            if higher := among & plane:
                among, place = higher, place + 1
        return self.keys[place], among


def _planes(keys: dict[int, Any], distinct: list[Any]) -> list[int]:
    place_of = dict(zip(distinct, range(len(distinct)), strict=True))
    first, last = min(keys), max(keys)
    places = array("I", [0]) * (last - first + 1)
    for slot, key in keys.items():
        places[last - slot] = place_of[key]
    if sys.byteorder == "big":
        places.byteswap()
    raw, digits = places.tobytes(), reversed(range((len(distinct) - 1).bit_length()))
    return [int(raw[digit // 8 :: places.itemsize].translate(_DIGITS[digit % 8]), 2) << first for digit in digits]


class Order:
    """`key` gives a slot's key, or None to leave it out. It is called when a search first comes to the slot.

    Parties that are new or have changed form a new block. Blocks are merged when searching them separately has cost
    as much as merging does.
    """

    __slots__ = ("_blocks", "_key", "_meter", "_seen")

    def __init__(self, key: Callable[[int], Any], meter: Budget) -> None:
        self._key, self._meter = key, meter
        self._blocks: list[_Block] = []
        self._seen = 0

    def forget(self, slots: int) -> None:
        if self._seen & slots:
            self._seen = without(self._seen, slots)
            for block in self._blocks:
                block.keyed &= self._seen
            self._blocks = [block for block in self._blocks if block.keyed]

    def split(self, key: Any, among: int) -> tuple[int, int, int]:
        """Those whose key is less, those whose key is equal, and all that have a key."""
        less = equal = keyed = 0
        for block in self._covering(among):
            if part := among & block.keyed:
                lower, same = block.split(key, part)
                less, equal, keyed = (less | lower, equal | same, keyed | part) if keyed else (lower, same, part)
        return less, equal, keyed

    def top(self, among: int, known: int) -> tuple[Any, int]:
        """The highest key, and those that have it. One at least must have a key. All of `known` are sorted at once."""
        return highest([block.top(part) for block in self._covering(known) if (part := among & block.keyed)])

    def _covering(self, among: int) -> list[_Block]:
        if (seen := among & self._seen) != among:
            self._seen |= among
            self._sort(among ^ seen)
        if len(self._blocks) > 1:
            self._merge()
        return self._blocks

    def _merge(self) -> None:
        size = count = 0
        for later, block in enumerate(reversed(self._blocks)):
            size += block.size
            block.debt += later * _STEPS_PER_SEARCH
            if block.debt > size + 5 * _STEPS_PER_SEARCH:
                count = later + 1
        self._meter.left -= len(self._blocks) * _STEPS_PER_SEARCH
        slots = 0
        for _ in range(count):
            slots |= self._blocks.pop().keyed
        if slots:
            self._sort(slots)

    def _sort(self, slots: int) -> None:
        self._meter.left -= slots.bit_count()
        key_of = self._key
        if keys := {slot: key for slot in members(slots) if (key := key_of(slot)) is not None}:
            self._blocks.append(_Block(keys))


def highest(tops: list[tuple[Any, int]]) -> tuple[Any, int]:
    """Joins the highest keys of several sets, each with those that have it."""
    best, holders = tops[0]
    for key, slots in tops[1:]:
        if key >= best:
            best, holders = key, slots | holders if key == best else slots
    return best, holders
