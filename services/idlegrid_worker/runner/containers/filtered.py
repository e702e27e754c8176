"""Starts an engine that has no filter of its own under the sandbox's."""

import os
import signal
import sys

import idlegrid_model
import idlegrid_worker

assert sys.platform == "linux"

_NO_NEW_PRIVILEGES = 38


def prefix() -> list[str]:
    """A filter cannot be taken off again, so it is put on in a process that then becomes the engine."""
    roots = sorted(
        {os.path.dirname(os.path.dirname(each.__file__ or "")) for each in (idlegrid_worker, idlegrid_model)}
    )
    return [sys.executable, "-I", "-S", "-c", f"import sys; sys.path += {roots!r}; from {__name__} import main; main()"]


def main() -> None:
    from idlegrid_worker.runner.sandbox import filters, kernel

    kernel.set_option(_NO_NEW_PRIVILEGES, 1)
    filters.keep_from_abstract_sockets()
    filters.filter_calls()
    # Python ignores these, and the job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
