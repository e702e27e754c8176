"""Regular expressions whose compiling and searching are both bounded.

They are compiled by `regex`, which is near to PCRE and has a timeout, and they work on bytes, as HTCondor's do.
"""

from __future__ import annotations

import re
from functools import lru_cache
from time import perf_counter_ns, thread_time_ns
from typing import TYPE_CHECKING

from idlegrid_classad.limits import MAX_PATTERN_WEIGHT, MAX_SEARCH_AREA, MAX_SEARCH_STEPS, LimitError, Meter
from idlegrid_classad.values import encoded

if TYPE_CHECKING:
    import regex

_STEPS_TO_BEGIN = 100
_STEPS_PER_CHARACTER = 9
_COPIES_PER_STEP = 4
_STEPS_PER_SEARCH = 4
_UNNOTICED_STEPS = 20

# A search that cannot compare more characters than this, however it backtracks, is not timed.
_UNTIMED_COMPARISONS = 200_000
_COMPARISONS_PER_STEP = 2000
_BEYOND_COUNTING = re.compile(r"\{|\(\?|\)[*+]|\\(?![dDwWsSb])\w")
"""Counts, extensions, repeated groups and back references."""


class Pattern:
    def __init__(self, source: str, options: str) -> None:
        self._source = _without_quoting(source)
        self.weight = weight_of(self._source)
        self._options = options
        self._is_countable = "x" not in options and not _BEYOND_COUNTING.search(self._source)
        self._repeats = min(20, sum(map(self._source.count, "*+")))
        self._forks = min(20, sum(map(self._source.count, "|?")))
        self._is_compiled = False
        self._compiled: regex.Pattern[bytes] | None = None

    def prepare(self, meter: Meter) -> bool:
        """Whether it is valid."""
        meter.pattern_weight += self.weight
        if meter.pattern_weight > MAX_PATTERN_WEIGHT:
            meter.overdraft += len(self._source)  # For weighing it.
            raise LimitError
        if not self._is_compiled:
            meter.overdraft += self.weight
            self._compiled, self._is_compiled = _compile(self._source, self._options), True
        return self._compiled is not None

    def search(self, meter: Meter, subject: bytes, start: int = 0) -> regex.Match[bytes] | None:
        """The library counts no steps, so this pays for the worst case if that is small, and else for the time."""
        assert self._compiled is not None
        if (area := len(self._compiled.pattern) * len(subject)) > MAX_SEARCH_AREA:
            raise LimitError
        worst = area * (len(subject) + 1) ** self._repeats << self._forks
        if self._is_countable and worst <= _UNTIMED_COMPARISONS:
            meter.spend(_STEPS_PER_SEARCH + worst // _COMPARISONS_PER_STEP)
            return self._compiled.search(subject, start, concurrent=False)
        while True:
            meter.spend(_STEPS_PER_SEARCH)
            began = perf_counter_ns(), thread_time_ns()
            try:
                found = self._compiled.search(subject, start, concurrent=False, timeout=MAX_SEARCH_STEPS / 1e6)
            except (TimeoutError, MemoryError, RuntimeError):
                # The library's clock also runs for other threads, so a search may deserve another try.
                taken = _steps_since(*began)
                if taken > MAX_SEARCH_STEPS // 2:
                    meter.overdraft += taken
                    raise LimitError from None
                meter.spend(MAX_SEARCH_STEPS // 2)
            else:
                taken = _steps_since(*began)
                meter.overdraft += max(0, taken - MAX_SEARCH_STEPS)
                meter.spend(min(taken, MAX_SEARCH_STEPS))
                return found


def _steps_since(wall: int, working: int) -> int:
    """The first clock also runs while this thread waits, and the second is coarse on Windows."""
    taken = (perf_counter_ns() - wall) // 1000
    return min(taken, (thread_time_ns() - working) // 1000) if taken > _UNNOTICED_STEPS else 0


def prepared(meter: Meter, source: str, options: str) -> Pattern | None:
    """None if it is not valid."""
    if len(source) * _STEPS_PER_CHARACTER > MAX_PATTERN_WEIGHT:
        raise LimitError
    pattern = _pattern(source, options and "".join(letter for letter in "imsx" if letter in options.lower()))
    return pattern if pattern.prepare(meter) else None


_pattern = lru_cache(maxsize=512)(Pattern)


def _without_quoting(source: str) -> str:
    r"""The library lacks PCRE's \Q...\E."""
    quoted_or_escaped = r"(?s)\\Q(.*?)(?:\\E|\Z)|\\."
    return re.sub(quoted_or_escaped, lambda each: each[0] if each[1] is None else re.escape(each[1]), source)


def weight_of(source: str) -> int:
    """The most steps that compiling can take.

    The library copies what is repeated, once for each repeat that is required. So as not to depend on how it parses,
    this takes every repeat that might be a group's to hold all the others.
    """
    if re.search(r"\{[\d\s]*#", source):  # In verbose mode a comment may hide the rest of a count.
        return MAX_PATTERN_WEIGHT + 1
    of_groups = of_character = 1
    for repeat in re.finditer(r"\+|\{([\d\s]+)", source):
        copies = 1 + int("".join((repeat[1] or "1").split()) or 0)
        before = source[repeat.start() - 1]
        if before in ")}" or before.isspace():
            of_groups *= copies
        else:
            of_character = max(of_character, copies)
    return _STEPS_TO_BEGIN + len(source) * (_STEPS_PER_CHARACTER + of_groups * of_character // _COPIES_PER_STEP)


def _compile(source: str, options: str) -> regex.Pattern[bytes] | None:
    import regex

    flags = sum(getattr(regex, letter.upper()) for letter in options)
    try:
        return regex.compile(encoded(source), flags, cache_pattern=False)
    except Exception:  # Besides its own error, it raises RecursionError, ValueError, KeyError and more.
        return None
