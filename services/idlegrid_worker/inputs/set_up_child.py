"""The life of a child process that makes a module's entry in the cache. On failure it prints a reason and a message."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from idlegrid_model.limits import GIB
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError, machine_fault

_MOST_MEMORY = 2 * GIB


def do_chore(work: Callable[[], None], cannot: str) -> NoReturn:
    _hold_back()
    threading.Thread(target=_end_with_agent, daemon=True).start()
    try:
        work()
    except JobError as error:
        _complain(error)
    except OSError as error:
        _complain(machine_fault(error))
    except MemoryError:
        _complain(JobError(Reason.MODULE_INVALID, f"{cannot}: that takes over {format_size(_MOST_MEMORY)} of memory"))
    # On Windows, an orderly exit would wait for the thread that reads standard input.
    os._exit(0)


def _hold_back() -> None:
    """On Windows the agent has given this process its priority already."""
    if sys.platform != "win32":
        import resource

        from idlegrid_worker.runner.posix.priority import give_way

        give_way()
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))


def _end_with_agent() -> None:
    os.read(0, 1)
    os._exit(1)


def _complain(error: JobError) -> None:
    sys.stdout.buffer.write(f"{error.reason.value} {error}".encode(errors="backslashreplace"))
    sys.stdout.flush()
