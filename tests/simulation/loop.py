"""An event loop whose time jumps from one timer to the next, and processes on it that can be frozen or killed."""

import asyncio
import contextvars
import heapq
import itertools
from collections import deque

_PROCESS = contextvars.ContextVar("process")
_MOST_STEPS_IN_NO_TIME = 200_000


class _Call:
    __slots__ = ("args", "callback", "context")

    def __init__(self, callback, args, context):
        self.callback, self.args = callback, args
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.callback = None


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.ready = deque()
        self.failure = None
        self._timers = []
        self._order = itertools.count()

    def run(self, main):
        """Until `main` returns or something fails."""
        asyncio._set_running_loop(self)
        try:
            task = self.create_task(main)
            task.add_done_callback(self.fail_if_raised)
            while self._run_ready() and not task.done():
                when, _, call = heapq.heappop(self._timers)
                self.now = max(self.now, when)
                self.ready.append(call)
        finally:
            asyncio._set_running_loop(None)

    def unwind(self):
        """Lets every task end, without disturbing the verdict."""
        failure = self.failure
        asyncio._set_running_loop(self)
        try:
            while tasks := asyncio.all_tasks(self):
                self.failure = None
                for task in tasks:
                    task.cancel()
                self._run_ready()
        finally:
            asyncio._set_running_loop(None)
            self.failure = failure

    def fail(self, error):
        """Not by raising, since the code under test catches what it can."""
        self.failure = self.failure or error

    def fail_if_raised(self, task):
        if not task.cancelled() and task.exception():
            self.fail(task.exception())

    def _run_ready(self):
        for _ in range(_MOST_STEPS_IN_NO_TIME):
            if self.failure or not self.ready:
                return not self.failure
            call = self.ready.popleft()
            if call.callback is None:
                continue
            if (process := call.context.get(_PROCESS)) and process.frozen:
                process.overdue.append(call)
                continue
            try:
                call.context.run(call.callback, *call.args)
            except Exception as error:
                self.fail(error)
        self.fail(AssertionError("something spins without letting time pass"))
        return False

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        self.ready.append(call := _Call(callback, args, context))
        return call

    def call_at(self, when, callback, *args, context=None):
        heapq.heappush(self._timers, (when, next(self._order), call := _Call(callback, args, context)))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def call_outside(self, delay, callback, *args):
        """For what goes on whatever becomes of the process that set it off."""
        return self.call_later(delay, callback, *args, context=contextvars.Context())

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        return asyncio.Task(coroutine, loop=self, **options)

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        """Only the garbage collector's reports come here, at moments that do not follow from the seed."""


class Process:
    """One run of a program. Once it is dead its tasks unwind, and nothing that they do has any effect."""

    def __init__(self, loop, name):
        self.loop = loop
        self.name = name
        self.alive = True
        self.frozen = False
        self.overdue = []
        self.at_death = []
        self._tasks = {}
        self._context = contextvars.Context()
        self._context.run(_PROCESS.set, self)

    def spawn(self, coroutine):
        task = self.loop.create_task(coroutine, context=self._context.copy())
        task.add_done_callback(self._on_done, context=self._context)
        self._tasks[task] = None
        return task

    def call_at(self, when, callback, *args):
        return self.loop.call_at(when, self._call_if_alive, callback, args, context=self._context)

    def thaw(self):
        self.frozen = False
        self.loop.ready.extend(self.overdue)
        self.overdue.clear()

    def kill(self):
        self.alive = False
        self.thaw()
        for task in self._tasks:
            task.cancel()
        while self.at_death:
            self.at_death.pop()()

    def _call_if_alive(self, callback, args):
        if self.alive:
            callback(*args)

    def _on_done(self, task):
        del self._tasks[task]
        self.loop.fail_if_raised(task)


def current_process():
    return _PROCESS.get()
