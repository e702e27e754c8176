"""A Ctrl-C that cannot get lost."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_AGAIN_AFTER = 0.05


@contextlib.contextmanager
def insistent_interrupts() -> Iterator[None]:
    """Python drops an exception that is raised in a finalizer, such as a response's. Such a Ctrl-C is repeated."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    over = threading.Event()

    class Interrupt(KeyboardInterrupt):
        def __del__(self) -> None:
            if not over.is_set():
                threading.Thread(target=_repeat, args=(over,), daemon=True).start()

    def interrupt(*_: object) -> None:
        raise Interrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        over.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _repeat(over: threading.Event) -> None:
    if over.wait(_AGAIN_AFTER):
        return
    if hasattr(signal, "pthread_kill"):
        # Aimed at the main thread, so that it breaks off a call that is waiting.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)
