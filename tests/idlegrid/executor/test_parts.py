"""The executor's decisions, and the program that its jobs run, with no grid."""

import dataclasses
import gc
import importlib
import os
import pickle
import subprocess
import sys
import time
import weakref
import zipfile
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid import CallFailedError, Grid, InvalidError
from idlegrid._executor import dispatcher, flight, remote
from idlegrid._executor.answers import RecordReader
from idlegrid._executor.batches import Batch
from idlegrid._executor.batching import Backlog, Pace, Timing
from idlegrid._executor.calls import CallFuture, FutureCall
from idlegrid._executor.mapping import InOrder, Results, Shelf
from idlegrid._executor.options import read_options
from idlegrid._executor.packing import Packer
from idlegrid._executor.runtime import RUNTIME, runtime_archive
from idlegrid._executor.sending import describe_batch
from idlegrid._executor.sources import sources_archive
from idlegrid_model.files import File
from idlegrid_model.modules import Build, Module
from idlegrid_model.states import JobState, Reason
from idlegrid_model.views import JobStatus

NO_GRID = Grid("http://127.0.0.1:9", "token")
"""Nothing is ever sent to it."""


def call(function, *args, **kwargs):
    CallFuture(made := FutureCall(function, args, kwargs), lambda: None)
    return made


def options(**keys):
    return read_options(NO_GRID._connection, keys)


class Queue:
    def __init__(self):
        self.back, self.alone, self.timings = [], [], {}

    def put_back(self, calls, *, chunk=False, begun=False):
        self.alone += [calls] if chunk and calls else []
        self.back += [] if chunk else calls

    def note(self, kind, timing):
        self.timings[kind] = timing


def ended(reason=None):
    state = JobState.FAILED if reason else JobState.SUCCEEDED
    return JobStatus(
        id="1_0", name="main", step="main", index=0, params={}, command=[], state=state, reason=reason, message=reason
    )


@pytest.fixture
def run(tmp_path_factory):
    """Runs calls as a job would, in a Python that has no packages and cannot see this one's path."""

    def run(*calls, budget=None, **keys):
        job, chosen = tmp_path_factory.mktemp("job"), options(**keys)._replace(uses_workers_python=False)
        (folder := job / remote.FOLDER).mkdir()
        packer = Packer(folder)
        (folder / remote.CALLS).write_bytes(describe_batch([packer.pack(each) for each in calls], budget, chosen))
        (folder / RUNTIME).write_bytes(runtime_archive())
        (folder / remote.SOURCES).write_bytes(sources_archive(packer.modules) or b"")
        command = [sys.executable, "-S", f"{remote.FOLDER}/{RUNTIME}"]
        env = {remote.INLINE_VARIABLE: remote.IN_FILE}
        done = subprocess.run(command, cwd=job, env=env, capture_output=True, timeout=60)
        batch = Batch(calls, queue := Queue(), chosen)
        batch.stderr.add(done.stderr)
        batch.add_stdout(done.stdout, 1.0)
        batch.end(ended(Reason.EXIT_CODE if done.returncode else None))
        queue.stdout = done.stdout
        return queue

    return run


def test_exceptions_come_back_as_themselves_or_say_why_not(run):
    class PickyError(Exception):
        def __init__(self, code, place):
            super().__init__(f"{code} at {place}")
            self.code = code

    def throw(make):
        raise make()

    def locked():
        import threading

        return ValueError("held", threading.Lock())

    calls = [
        call(throw, lambda: PickyError(7, "home")),
        call(sys.exit, 3),
        call(throw, locked),
        call(lambda: (each for each in ())),
        call(importlib.import_module, "cloudpickle_and_more"),
        call(pow, 2, 10),
    ]
    run(*calls)
    picky, exited, unpicklable, result, missing, none = (each.future.exception(0) for each in calls)
    assert (type(picky), picky.code, str(picky)) == (PickyError, 7, "7 at home")
    assert f'File "{__file__}"' in str(picky.__cause__) and "raise make()" in str(picky.__cause__)
    assert "remote.py" not in str(picky.__cause__)
    assert (type(exited), exited.code, none) == (SystemExit, 3, None)
    assert isinstance(unpicklable, pickle.PicklingError) and "ValueError: ('held'" in str(unpicklable)
    assert isinstance(result, pickle.PicklingError) and "result, a generator," in str(result)
    assert missing.name == "cloudpickle_and_more" and "grid.executor(module=NAME)" in missing.__notes__[0]


def test_what_calls_print_is_relayed_and_cannot_pass_for_a_result(run, capsys):
    def chatter(forged):
        print("é", end="")
        print("oops", file=sys.stderr)
        os.write(1, forged)
        return "real"

    run(chatty := call(chatter, remote.HEADER.pack(remote.RETURNED, 0, 0, 5) + b"faked"))
    out, err = capsys.readouterr()
    assert (chatty.future.result(0), out) == ("real", "é")
    assert err.startswith("oops\n") and err.endswith("faked")


@pytest.mark.parametrize("status", [0, 3])
def test_a_call_that_ends_its_process_fails_alone(run, status):
    before, fatal, after = call(abs, -1), call(os._exit, status), call(abs, -2)
    assert run(before, fatal, after).back == [after]
    assert before.future.result(0) == 1 and isinstance(fatal.future.exception(0), CallFailedError)


def test_the_error_of_a_call_that_passed_a_limit_names_a_keyword_and_not_an_option():
    batch = Batch([hungry := call(abs, -1)], None, read_options(NO_GRID._connection, {}))
    message = "it used 3 GiB; ask for more with --memory, or give the worker --memory-limit"
    batch.end(
        SimpleNamespace(id="1_0", state=JobState.FAILED, reason=Reason.OUT_OF_MEMORY, message=message, deleted=False)
    )
    assert str(hungry.future.exception(0)).endswith("ask for more with memory=..., or give the worker --memory-limit")


def test_a_job_gives_up_the_calls_behind_a_slow_one_but_does_not_count_imports(run, write, here, monkeypatch):
    def wait_to_be_last():
        (runner,) = (each for each in __import__("gc").get_objects() if type(each).__name__ == "Run")
        while runner._limit > 1:
            time.sleep(0.001)

    behind = [call(abs, -1), call(abs, -2)]
    assert run(call(wait_to_be_last), *behind, budget=0.01).back == behind

    def imports():
        import slow_to_import  # noqa: F401

    write("slow_to_import.py", "import time; time.sleep(0.3)")
    monkeypatch.syspath_prepend(here)
    timing = run(first := call(imports)).timings[first.kind]
    assert first.future.result(0) is None and timing.loading >= 0.3


def test_the_clients_classes_come_back_untouched(run):
    @dataclasses.dataclass
    class Point:
        x: int

        def moved(self):
            return Point(self.x + 1)

    method = Point.moved
    first, *calls = [call(lambda point: point.moved(), Point(x)) for x in range(3)]
    run(first, *calls, made := call(lambda: Point(9)))
    assert [each.future.result(0) for each in (first, *calls, made)] == [Point(1), Point(2), Point(3), Point(9)]
    assert Point.moved is method


def test_a_missing_file_comes_with_advice(run):
    run(reading := call(open, "not-sent.txt"))
    assert "`inputs`" in reading.future.exception(0).__notes__[0]


def test_own_modules_travel_with_what_they_import(run, write, here, monkeypatch):
    write("own_kit/__init__.py", "from .sizes import SIZE")
    write("own_kit/sizes.py", "\ufeffSIZE = 6\r\n")
    write(
        "own_kit/tools.py", "import own_kit\ndef area():\n    from own_space.deep import N\n    return own_kit.SIZE * N"
    )
    write("own_kit/unused.py")
    write("own_space/deep.py", "N = 7")
    monkeypatch.syspath_prepend(here)
    run(area := call(importlib.import_module("own_kit.tools").area))
    assert area.future.result(0) == 42
    names = zipfile.ZipFile(BytesIO(sources_archive(["own_kit.tools", "pytest", "json"]))).namelist()
    assert names == ["own_kit/__init__.py", "own_kit/sizes.py", "own_kit/tools.py", "own_space/", "own_space/deep.py"]
    write("own_fast/__init__.py", "from . import core")
    write("own_fast/core.so")
    importlib.invalidate_caches()
    assert sources_archive(["own_fast"]) is None


def test_under_a_quorum_two_runs_write_the_same(run):
    def calls():
        return call(divmod, 7, 2), call(divmod, 1, 0)

    assert run(*calls(), quorum=2).stdout == run(*calls(), quorum=2).stdout


def test_a_large_value_is_packed_once_however_it_is_passed(tmp_path):
    table = {str(number): number for number in range(20_000)}
    packer = Packer(tmp_path)
    ways = [call(len, table), call(dict, other=table), call(partial(len, table)), call(lambda: len(table))]
    packed = [packer.pack(each) for each in (*ways, call(lambda own=table: own))]
    assert len(packer.contents) == 1 and all(len(list(each.files())) == 1 for each in packed)


def test_arguments_that_contain_each_other_stay_together(run):
    graph = [[number] for number in range(20_000)]
    run(*(calls := [call(len, graph), call(lambda whole, node: whole[5] is node, graph, graph[5])]))
    assert [each.future.result(0) for each in calls] == [20_000, True]


@pytest.mark.parametrize("size", [100, 20_000])
def test_each_call_has_its_own_copies_whatever_their_size(run, size):
    def pop(items, *others):
        items.pop()
        return [len(each) for each in (items, *others)]

    class Stack:
        def __init__(self):
            self.items = list(range(size))

        def pop(self):
            return pop(self.items)

        __call__ = pop

    items, stack = list(range(size)), Stack()
    nested = (items,)
    ways = [(pop, items), (partial(pop, items),), (lambda held: pop(held[0]), nested), (stack,), (stack.pop,)]
    calls = [call(*way) for way in ways for _ in range(3)]
    builtin = [call(method) for method in [items.pop] * 3]
    run(*calls, *builtin, aliased := call(pop, items, items, list(items)))
    assert [each.future.result(0) for each in calls] == [[size - 1]] * 15
    assert [each.future.result(0) for each in builtin] == [size - 1] * 3
    assert aliased.future.result(0) == [size - 1, size - 1, size]


def test_a_batch_shares_a_plain_function_and_a_large_immutable_value(run):
    seen, large = [], bytes(100_000)

    def note(value):
        seen.append(value)
        return len(seen), value is seen[0]

    run(call(note, large), second := call(note, large))
    assert second.future.result(0) == (2, True)


def test_a_job_ends_although_a_call_leaves_a_thread_and_an_exit_handler(run):
    def litter():
        import atexit
        import threading

        atexit.register(time.sleep, 100)
        threading.Timer(100, print).start()
        return 7

    run(untidy := call(litter))
    assert untidy.future.result(0) == 7


def test_the_clients_variables_stay_here(run, monkeypatch):
    monkeypatch.setenv("PASSWORD", "secret")
    environ, get, environb = os.environ, os.environ.get, os.environb
    calls = [call(lambda: (environ.get("PASSWORD"), get("PASSWORD"), environb.get(b"PASSWORD"))), call(get, "PASSWORD")]
    run(*calls)
    assert [each.future.result(0) for each in calls] == [(None, None, None), None]


def test_a_class_that_was_sent_is_freed_with_its_calls(tmp_path):
    made = call(id, type("Passing", (), {})())
    kind = weakref.ref(type(made.args[0]))
    Packer(tmp_path).pack(made)
    made.args = ()
    gc.collect()
    assert kind() is not None
    del made
    gc.collect()
    assert kind() is None


def test_closing_a_map_cancels_it_and_so_does_dropping_one_that_was_begun():
    def mapped():
        results = Results(abs, zip(range(3)), (calls := []).extend, lambda: None)
        results.call_more(None)
        return InOrder(results, None, None), calls

    closed, calls = mapped()
    closed.close()
    assert all(each.done for each in calls) and list(closed) == []
    dropped, calls = mapped()
    calls[0].succeed(pickle.dumps(0))
    assert next(dropped) == 0
    del dropped
    gc.collect()
    assert calls[1].done
    unread, calls = mapped()
    del unread
    gc.collect()
    assert not any(each.done for each in calls)
    stopped, calls = mapped()
    calls[0].fail(StopIteration())
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(stopped)


def broken(*_, **__):
    raise KeyError("broken")


@pytest.mark.parametrize("look_up", [broken, lambda *_: []])
def test_a_callable_is_named_whatever_its_attributes_do(look_up):
    made = call(type("Model", (), {"__getattr__": look_up, "__call__": abs})())
    assert made.kind == made.name == "Model"


@pytest.mark.parametrize("part", ["slots.Slots.refresh", "batching.Pace.of", "sending.Sender.send"])
def test_a_fault_in_the_sending_thread_fails_its_calls_and_no_later_ones_hang(monkeypatch, part):
    monkeypatch.setattr("idlegrid._executor.slots.Slots.refresh", lambda _: None)
    monkeypatch.setattr(f"idlegrid._executor.{part}", broken)
    sending = dispatcher.Dispatcher(NO_GRID._connection, options())
    for _ in range(2):
        calls = [call(abs, 1), call(abs, 2)]
        calls[0].future.add_done_callback(sys.exit)
        sending.enqueue(calls)
        assert [type(each.future.exception(30)) for each in calls] == [KeyError] * 2
    sending.wait()


def test_a_fault_while_answers_are_read_leaves_no_call_waiting():
    taken, given_up = calls = [call(abs, 1), call(abs, 2)]
    batch = Batch(calls, queue := Queue(), options())
    batch.add_stdout(answered(0) + remote.HEADER.pack(remote.LAST, 0, 0, 1) + b"1", 0)
    queue.note = broken
    with pytest.raises(KeyError) as raised:
        batch.add_stdout(answered(1).removeprefix(remote.GREETING), 0)
    batch.fail(raised.value)
    assert taken.future.exception(0) is raised.value and not given_up.done


def test_only_a_fresh_listing_says_that_a_job_has_not_begun(monkeypatch):
    def listed(index, state):
        return SimpleNamespace(index=index, state=state, attempts=[])

    stopped = []
    monkeypatch.setattr(flight, "Watch", lambda *_, **__: None)
    monkeypatch.setattr(flight, "act", lambda _, target, __: stopped.append(target))
    grid = SimpleNamespace(job_pages=lambda _: [[listed(0, JobState.RUNNING), listed(1, JobState.QUEUED)]])
    begun, unwanted, queued = call(abs, 0), call(abs, 1), call(abs, 2)
    batches = [Batch(calls, Queue(), options()) for calls in ([begun, unwanted], [queued])]
    sent = flight.Flight(grid, SimpleNamespace(id="1"), batches, lambda: None)
    for index, job in sent._jobs.items():
        job.status = listed(index, JobState.QUEUED)
    unwanted.cancel()
    sent.cancel_queued()
    sent.stop_unwanted()
    assert not begun.done and queued.future.cancelled() and stopped == [flight.Target(1, 1)]


def answered(count):
    result = pickle.dumps("ok")
    return remote.GREETING + (remote.HEADER.pack(remote.RETURNED, 0, 0, len(result)) + result) * count


@pytest.mark.parametrize("reason", [Reason.TIMEOUT, Reason.OUT_OF_MEMORY])
def test_a_limit_fails_a_call_only_if_it_had_all_of_it(reason):
    first, second, third = calls = [call(abs, number) for number in range(3)]
    (batch := Batch(calls, queue := Queue(), options())).add_stdout(answered(1), 0)
    batch.end(ended(reason))
    assert (first.future.result(0), queue.alone, queue.back) == ("ok", [[second]], [third])
    (batch := Batch([second], Queue(), options())).add_stdout(answered(0), 0)
    batch.end(ended(reason))
    assert second.future.exception(0).reason == reason


def test_retries_are_counted_for_each_call():
    unlucky = call(abs, 1)
    for expected in ([unlucky], [unlucky], []):
        Batch([unlucky], queue := Queue(), options(retries=2)).end(ended(Reason.PROGRAM_NOT_FOUND))
        assert queue.back == expected
    assert unlucky.future.exception(0).reason == "program-not-found"


def test_a_batch_without_a_quorum_is_halved():
    calls = [call(abs, number) for number in range(5)]
    Batch(calls, queue := Queue(), options(quorum=2)).end(ended(Reason.NO_QUORUM))
    assert queue.alone == [calls[:2], calls[2:]]


@given(st.lists(st.binary(max_size=40), max_size=5), st.binary(max_size=9), st.integers(1, 50))
def test_records_are_read_however_the_stream_is_cut(payloads, noise, size):
    stream = noise + remote.GREETING + b"".join(remote.HEADER.pack(b"R", 0, 0, len(each)) + each for each in payloads)
    reader = RecordReader()
    records = [record for at in range(0, len(stream), size) for record in reader.add(stream[at : at + size])]
    assert [record.data for record in records] == [noise] * bool(noise) + payloads


def sizes(calls, jobs, seconds=None, **how):
    backlog, pace = Backlog(), Pace()
    backlog.add(call(abs, number) for number in range(calls))
    if seconds is not None:
        pace.note("abs", Timing(seconds, 0))
    return [len(batch) for batch in backlog.take(jobs, pace, **how).batches]


def test_batches_are_sized_by_how_long_calls_have_taken():
    assert sizes(10_000, 2) == sizes(10_000, 2, 1e-6) == [5000, 5000]
    assert sizes(3, 8) == sizes(3, 8, 1e-6) == [1, 1, 1]
    assert sizes(1000, 2, 0.125) == [8, 8]
    assert sizes(1000, 4, 60) == sizes(1000, 4, can_give_up=False) == [1, 1, 1, 1]
    assert len(sizes(10_000, 1000, 1e-6)) == 16


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=30), st.integers(1, 5), st.floats(0, 2))
def test_each_wanted_call_is_taken_once(kinds, jobs, seconds):
    backlog, pace, calls = Backlog(), Pace(), [call(abs, 0) for _ in kinds]
    pace.note("abs", Timing(seconds, 0))
    for each, (chunked, cancelled) in zip(calls, kinds, strict=True):
        each.done = cancelled
        (backlog.add_chunk if chunked else backlog.add)([each])
    taken = []
    while backlog:
        batches = backlog.take(jobs, pace).batches
        assert len(batches) <= jobs and all(batches)
        taken += (each for batch in batches for each in batch)
    assert sorted(each.number for each in taken) == [each.number for each in calls if not each.done]


def test_results_that_wait_go_to_disk_beyond_a_limit():
    shelf, results = Shelf(most_bytes=10), [bytes([number]) * 4 for number in range(6)]
    held = list(map(shelf.put, results))
    assert [isinstance(each, bytes) for each in held] == [True] * 2 + [False] * 4
    assert list(map(shelf.take, held)) == results and shelf.put(b"again") == b"again"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"outputs": "x"}, "cannot have outputs: have the function return"),
        ({"memroy": "1G"}, "did you mean 'memory'"),
        ({"memory": "lots"}, "memory"),
        ({"inputs": "absent.csv"}, "does not exist"),
        ({"requirements": "Cpus >"}, "requirements"),
    ],
)
def test_keys_that_cannot_work_are_refused_at_once(keys, words):
    with pytest.raises(InvalidError, match=words):
        NO_GRID.executor(**keys)


@pytest.mark.parametrize("environment", [True, False])
def test_only_an_environment_module_brings_its_own_python(environment):
    build = Build(File("kit.tar", "0" * 64, 1), environment=environment)
    module = Module("kit", "3", "ada", datetime.now(UTC), {"linux-x86_64": build})
    step = read_options(SimpleNamespace(progress=False, get=lambda *_, **__: module), {"module": "kit"}).step
    assert (step.module, step.run[0] == "python", step.requirements is None) == ("ada/kit@3", environment, environment)


def test_an_image_brings_its_own_python():
    step = options(image="python:3").step
    assert (step.run[0], step.requirements) == ("python3", None)
    assert options(requirements="Cpus > 1 || Gpus > 0").step.requirements.endswith("&& (Cpus > 1 || Gpus > 0)")
