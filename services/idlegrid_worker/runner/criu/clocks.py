"""The clocks that count from a machine's start. Unless they go on from where they were, a sleep could last for days."""

import sys
import time

from idlegrid_worker.runner.sandbox import kernel

assert sys.platform == "linux"

_CLOCKS = {"monotonic": time.CLOCK_MONOTONIC, "boottime": time.CLOCK_BOOTTIME}
_OFFSETS = "/proc/self/timens_offsets"
_BILLION = 10**9


class Clocks:
    """As the runner's children see them, in nanoseconds."""

    def __init__(self) -> None:
        self._ahead = dict.fromkeys(_CLOCKS, 0)

    def read(self) -> dict[str, int]:
        return {name: time.clock_gettime_ns(clock) + self._ahead[name] for name, clock in _CLOCKS.items()}

    def set(self, readings: dict[str, int]) -> None:
        ahead = {name: readings[name] - time.clock_gettime_ns(clock) for name, clock in _CLOCKS.items()}
        with open(_OFFSETS) as lines:
            own = {name: int(seconds) * _BILLION + int(rest) for name, seconds, rest in map(str.split, lines)}
        kernel.call("unshare", kernel.NEW_CLOCKS)
        with open(_OFFSETS, "w") as offsets:
            offsets.write(
                "".join("{} {} {}\n".format(name, *divmod(own[name] + ahead[name], _BILLION)) for name in own)
            )
        self._ahead = ahead
