"""What Linux and macOS have in common."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Callable

assert sys.platform != "win32"


def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def has_bash() -> bool:
    return shutil.which("bash") is not None


def new_event_loop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def on_stop_signal(callback: Callable[[], None]) -> None:
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, callback)
