"""Holds an executor's waiting calls, and sends them whenever the grid has room. An idle one has no thread."""

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from weakref import WeakSet

from idlegrid._executor.batches import Batch
from idlegrid._executor.batching import Backlog, Pace, Timing, Wave
from idlegrid._executor.calls import Call
from idlegrid._executor.flight import Flight
from idlegrid._executor.options import Options
from idlegrid._executor.sending import Sender
from idlegrid._executor.slots import BETWEEN_COUNTS, Slots
from idlegrid._network.connection import Connection

log = logging.getLogger("idlegrid")

_SECONDS_TO_STOP = 15.0

_dispatchers: WeakSet["Dispatcher"] = WeakSet()


class Dispatcher:
    def __init__(self, connection: Connection, options: Options) -> None:
        self.slots = Slots(connection, options.step)
        self._connection = connection.patient()
        self._options = options
        self._sender = Sender(self._connection, options)
        self._changed = threading.Condition()
        self._backlog = Backlog()
        self._pace = Pace()
        self._in_hand: list[Call] = []
        self._in_hand_posted = False
        self._flights: set[Flight] = set()
        self._sending = False
        self._stopping = False
        self._more_to_stop = False
        self._closed = False
        self._drops_waiting = False
        self._aborted = False
        _dispatchers.add(self)

    def enqueue(self, calls: Sequence[Call], chunksize: int | None = None) -> None:
        with self._changed:
            self.check_open()
            if chunksize is None:
                self._backlog.add(calls)
            else:
                for first in range(0, len(calls), chunksize):
                    self._backlog.add_chunk(calls[first : first + chunksize])
        self._send_soon()

    def check_open(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def put_back(self, calls: Sequence[Call], *, chunk: bool = False, begun: bool = False) -> None:
        if not (calls := [call for call in calls if not call.done]):
            return
        with self._changed:
            for call in calls:
                call.running = begun
            if not (dropped := self._aborted or (self._drops_waiting and not begun)):
                (self._backlog.add_chunk if chunk else self._backlog.add)(calls)
        for call in calls if dropped else ():
            call.cancel()
        self._send_soon()

    def note(self, kind: Hashable, timing: Timing) -> None:
        with self._changed:
            self._pace.note(kind, timing)

    def stop_unwanted_soon(self) -> None:
        with self._changed:
            self._more_to_stop, was_stopping, self._stopping = True, self._stopping, True
        if not was_stopping:
            _start(self._stop_unwanted)

    def close(self, *, cancel_waiting: bool = False, cancel_running: bool = False) -> None:
        with self._changed:
            self._closed = True
            self._drops_waiting |= cancel_waiting
            self._aborted |= cancel_running
            calls = self._calls() if cancel_running else self._unsent() if cancel_waiting else []
        for call in calls:
            if cancel_running or not call.running:
                call.cancel()
        self.stop_unwanted_soon()

    def wait(self) -> None:
        """Until every call has its outcome, and no application is left. An interruption cancels them."""
        try:
            with self._changed:
                # In short waits, because Windows lets no Ctrl-C into one.
                while not self._changed.wait_for(self._is_idle, 0.5):
                    pass
        except BaseException:
            self.abort()
            raise

    def abort(self) -> None:
        self.close(cancel_running=True)
        with self._changed:
            if not self._changed.wait_for(self._is_idle, _SECONDS_TO_STOP) and self._flights:
                ids = " ".join(sorted(flight.id for flight in self._flights))
                log.warning("calls may still be running; `idlegrid delete` ends each of these applications: %s", ids)

    def _is_idle(self) -> bool:
        return not self._sending

    def _calls(self) -> list[Call]:
        return [*self._backlog.calls(), *self._in_hand, *(call for flight in self._flights for call in flight.calls())]

    def _unsent(self) -> list[Call]:
        """Only the grid knows whether any other call has begun."""
        return [*self._backlog.calls(), *(() if self._in_hand_posted else self._in_hand)]

    def _send_soon(self) -> None:
        with self._changed:
            starts = bool(self._backlog) and not self._sending
            self._sending |= starts
            self._changed.notify_all()
        if starts:
            _start(self._send_all)

    def _send_all(self) -> None:
        while True:
            wave = None
            try:
                if (wave := self._next_wave()) is None:
                    return
                self._send(wave)
            except BaseException as error:
                # Whatever went wrong, no future may be left waiting.
                with self._changed:
                    calls = self._backlog.drain() if wave is None else self._in_hand
                for call in calls:
                    call.fail(error)

    def _next_wave(self) -> Wave | None:
        while True:
            self._in_hand, self._in_hand_posted = [], False
            # A lone call need not wait to hear how large the grid is.
            if len(self._backlog) > 1 or (self._backlog and self._flights):
                self.slots.refresh()
            with self._changed:
                if not (self._backlog or self._flights):
                    self._sending = False
                    self._changed.notify_all()
                    return None
                if not (self._backlog and (jobs := self._room())):
                    self._changed.wait(BETWEEN_COUNTS)
                    continue
                wave = self._backlog.take(jobs, self._pace, can_give_up=not self._options.repeatable)
                self._in_hand = [call for batch in wave.batches for call in batch]
                if self._in_hand:
                    return wave

    def _room(self) -> int:
        """One wave may wait in the grid while another runs. Meanwhile calls gather here, into larger batches."""
        out = sum(flight.open_jobs for flight in self._flights)
        room = self.slots.count if out <= self.slots.count else 0
        return room if self._options.max_workers is None else max(0, min(room, self._options.max_workers - out))

    def _send(self, wave: Wave) -> None:
        sent = self._sender.send(wave, self._before_posting)
        self.put_back(sent.left_over)
        if sent.application is not None:
            batches = [Batch(calls, self, self._options, chunked=wave.chunked) for calls in sent.batches]
            flight = Flight(self._connection, sent.application, batches, self._on_change)
            with self._changed:
                self._flights.add(flight)
            if self._drops_waiting or any(call.done for calls in sent.batches for call in calls):
                self.stop_unwanted_soon()
            _start(lambda: self._follow(flight))

    def _before_posting(self) -> None:
        self._in_hand_posted = True

    def _follow(self, flight: Flight) -> None:
        try:
            flight.follow()
        finally:
            with self._changed:
                self._flights.remove(flight)
                self._changed.notify_all()

    def _on_change(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _stop_unwanted(self) -> None:
        while True:
            with self._changed:
                self._stopping, self._more_to_stop = self._more_to_stop, False
                if not self._stopping:
                    return
                flights = list(self._flights)
            for flight in flights:
                self._stop_unwanted_in(flight)

    def _stop_unwanted_in(self, flight: Flight) -> None:
        try:
            if self._drops_waiting and not self._aborted:
                flight.cancel_queued()
            flight.stop_unwanted()
        except BaseException:
            # Its own thread still sees its calls to their end.
            log.exception("the unwanted calls of application %s could not be stopped", flight.id)


def _start(work: Callable[[], None]) -> None:
    try:
        threading.Thread(target=work, name="idlegrid-executor", daemon=True).start()
    except RuntimeError:
        work()  # Python is exiting, and starts no more threads.


@atexit.register
def _finish_all() -> None:
    """Like the standard executors, which finish their calls unless Ctrl-C has ended their processes too."""
    dispatchers = list(_dispatchers)
    try:
        for dispatcher in () if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) else dispatchers:
            dispatcher.close()
            dispatcher.wait()
    finally:
        for dispatcher in dispatchers:
            dispatcher.abort()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_dispatchers.clear)
