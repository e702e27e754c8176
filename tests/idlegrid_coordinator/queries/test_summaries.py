"""An application's failures by cause, its timeline, and its jobs from any position."""

import itertools
import random

import pytest
from pytest import approx

from idlegrid_coordinator.core.state.changes import Changes, HistoryChunk, encoded
from idlegrid_coordinator.core.state.job_table import PHASES, Counts, JobTable, Phase
from idlegrid_coordinator.core.views import failures, timelines
from idlegrid_coordinator.queries import summaries
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.files import Stream
from tests.support.sim import A, B, file, worker


def said(text):
    return Stream(len(text), text.encode())


class History:
    """What the summaries ask of a journal."""

    def __init__(self, sim, app):
        self.chunks = [chunk for chunk in sim.chunks if chunk.application == app]
        self.bytes_read = 0

    async def read_latest(self, application, setbacks_on):
        for chunk in reversed(self.chunks):
            if chunk.page in setbacks_on and not chunk.went_well:
                self.bytes_read += len(chunk.body)
                yield chunk

    async def latest(self):
        for chunk in reversed(self.chunks):
            yield chunk


async def failures_of(sim, app):
    return await summaries.failures(History(sim, app), app, failures.FailureSurvey(sim.partition.applications[app]))


async def timeline_of(sim, app, limit=100):
    draft = timelines.Draft(sim.partition.applications[app], limit, sim.partition.now.wall)
    return await summaries.timeline(draft, History(sim, app).latest())


async def test_failures_are_grouped_by_what_does_not_vary(sim):
    app = sim.submit(main={"array": "1-9"}, after={"needs": ["main"]})
    for on, text in [(A, "No such file: 'a.tif'"), (B, "\x1b[31mNo such file: 'b.tif'\x1b[0m\r\n\n"), (A, "Bad row 7")]:
        sim.end(sim.run(on), "failed", on, stderr=said(f"Traceback on {on.worker}\n{text}"))
    sim.finish("failed", reason="signal", exit_code=None, signal=11, message="SIGSEGV", stderr=Stream(2, b"\xff\xfe"))
    sim.finish()
    for job in (5, 6, 7):
        sim.act("hold", f"{app}_{job}")
    found = await failures_of(sim, app)
    assert (found.failed, found.held, found.examined, found.sampled) == (4, 3, 7, False)
    assert [
        (each.state, each.count, each.exit_code, each.signal, each.stderr, each.workers) for each in found.causes
    ] == [
        ("failed", 2, 3, None, "No such file: 'a.tif'", {"a": 1, "b": 1}),
        ("failed", 1, 3, None, "Bad row 7", {"a": 1}),
        ("failed", 1, None, 11, "\ufffd\ufffd", {"a": 1}),
        ("held", 3, None, None, None, {}),
    ]
    assert (found.causes[0].examples, found.causes[0].steps) == ([f"{app}_0", f"{app}_1"], ["main"])


async def test_each_cause_is_what_its_examples_say_of_themselves(sim):
    app = sim.submit(make={"outputs": ["*"]}, use={"needs": ["make"], "each_file": "*.none"}, side={"array": "1-3"})
    while sim.demand.backlogs:
        running = sim.run()
        sim.end(running, "succeeded" if running.template.step == "make" else "failed", outputs=[file("out")])
    sim.act("retry", f"{app}:side[1]")
    sim.finish("failed", exit_code=4, message="exit status 4")
    sim.delete(f"{app}:side[2]")
    jobs = {job.id: job for job in sim.page(app, state="failed").jobs}
    causes = (await failures_of(sim, app)).causes
    assert len(causes) == len(jobs) == 4
    for cause in causes:
        job = jobs.pop(*cause.examples)
        assert (cause.reason, cause.exit_code, cause.message) == (job.reason, job.exit_code, job.message)


async def test_jobs_without_a_quorum_are_one_cause(sim):
    app = sim.submit(main={"quorum": 2})
    for on in (A, B, worker("c")):
        sim.end(sim.run(on), on=on, stdout=said(on.worker))
    assert [each.reason for each in (await failures_of(sim, app)).causes] == ["no-quorum"]


async def test_wordings_that_are_all_different_do_not_crowd_out_the_common_one(sim):
    app = sim.submit(main={"array": "1-20"})
    (running,) = sim.assign(slots=20)
    for task in running.tasks:
        sim.end(running, "failed", tasks=[task], stderr=said("disk full" if task.job < 5 else "x" * task.job))
    causes = (await failures_of(sim, app)).causes
    assert [(each.count, each.stderr) for each in causes] == [(15, None), (5, "disk full")]


async def test_a_sample_comes_from_all_over_and_misses_no_step(sim, monkeypatch):
    monkeypatch.setattr(failures, "_MOST_PAGES", 9)
    monkeypatch.setattr(failures, "_MOST_JOBS", 900)
    app = sim.submit(main={"array": "1-3072"}, rare={})
    while sim.demand.backlogs:
        for running in sim.assign(slots=512):
            code = 1 if running.template.step == "rare" else 2 if running.tasks[0].job < 2048 else 3
            sim.end(running, "failed", exit_code=code, seconds=60)
    found = await failures_of(sim, app)
    assert (found.failed, found.sampled, found.examined <= 900) == (3073, True, True)
    assert {each.exit_code: each.count for each in found.causes} == approx({1: 1, 2: 2048, 3: 1024}, rel=0.3)
    assert sum(each.count for each in found.causes) == 3073


def unlike_names(count):
    return ["".join(letters) for letters in itertools.islice(itertools.product("abcdefgh", repeat=4), count)]


async def test_jobs_that_a_user_held_are_one_cause_and_the_last(sim):
    app = sim.submit(z={}, **{name: {"array": "1-2"} for name in unlike_names(60)})
    for name in unlike_names(60):
        sim.act("hold", f"{app}:{name}")
    sim.finish("failed")
    assert [(each.state, each.count) for each in (await failures_of(sim, app)).causes] == [("failed", 1), ("held", 120)]


async def test_how_a_job_died_after_its_timeout_is_no_cause(sim):
    app = sim.submit(main={"array": "1-3"})
    for exit_code, signal in [(143, None), (None, 15), (None, 9)]:
        sim.finish("failed", reason="timeout", message="too long", exit_code=exit_code, signal=signal)
    assert [(each.count, each.exit_code, each.signal) for each in (await failures_of(sim, app)).causes] == [
        (3, None, None)
    ]


async def test_unlike_steps_share_one_budget(sim):
    app = sim.submit(**{name: {"array": "1-8"} for name in unlike_names(600)})
    sim.act("hold", app)
    found = await failures_of(sim, app)
    assert (found.examined, [each.count for each in found.causes]) == (2048, [4800])


@pytest.mark.parametrize(("allowance", "is_sampled"), [(10**9, False), (10_000, True)])
async def test_history_is_read_only_while_it_is_needed_and_affordable(sim, monkeypatch, allowance, is_sampled):
    monkeypatch.setattr(summaries, "_MOST_BYTES", allowance)
    app = sim.submit(main={"array": "1-10", "retries": 9})
    while sim.partition.applications[app].counts[Phase.FAILED] < 10:
        for running in sim.assign(slots=10):
            for task in running.tasks:
                sim.end(running, "failed", tasks=[task], seconds=60, stderr=said("x" * 2000))
        sim.wait(3600)
    history = History(sim, app)
    found = await summaries.failures(history, app, failures.FailureSurvey(sim.partition.applications[app]))
    assert ([(each.count, each.exit_code) for each in found.causes], found.sampled) == ([(10, 3)], is_sampled)
    assert history.bytes_read < (15_000 if is_sampled else 40_000) < sum(len(each.body) for each in history.chunks)


async def test_a_million_held_jobs_need_no_history(sim):
    app = sim.submit(main={"array": "1-1000000"})
    sim.act("hold", app)
    survey = failures.FailureSurvey(sim.partition.applications[app])
    assert (survey.pages, [each.count for each in survey.conclude().causes]) == ([], [1_000_000])
    page = sim.page(app, state="held", offset=999_998)
    assert ([job.index for job in page.jobs], page.total) == ([999_999, 1_000_000], 1_000_000)


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("it used 1.5 GiB of 512M", "it used 17 GiB of 2G", True),
        ("open /tmp/a/b: denied", "open C:\\data\\c: denied", True),
        ("can't find 'a b'", 'can\'t find "c"', True),
        ("at 0x7f3a in scan_12.tif", "at 0xbeef in scan_7.tif", True),
        ("KeyError: 'a'", "ValueError: 'a'", False),
        ("can't read, won't go", "can't write, won't go", False),
    ],
)
def test_which_messages_are_alike(one, other, are_alike):
    assert (failures.gist(one) == failures.gist(other)) is are_alike


async def test_a_timeline_has_each_attempt_once_and_prefers_the_running_and_the_latest(sim):
    app = sim.submit(main={"array": "1-5"})
    long = sim.run(B)
    for outcome in ("failed", "succeeded"):
        sim.wait(5)
        sim.finish(outcome, seconds=1)
    lost = sim.run()
    sim.wait(5)
    sim.lose(A)
    sim.end(lost, seconds=5)
    sim.assign(A)
    whole = await timeline_of(sim, app)
    assert [(each.name, each.worker, each.outcome, each.ended is None) for each in whole.attempts] == [
        ("main[1]", "b", None, True),
        ("main[2]", "a", "failed", False),
        ("main[3]", "a", "succeeded", False),
        ("main[4]", "a", "succeeded", False),
    ]
    assert (whole.truncated, (await timeline_of(sim, app, 4)).truncated) == (False, False)
    latest = await timeline_of(sim, app, 2)
    assert ([each.job for each in latest.attempts], latest.truncated) == ([f"{app}_0", f"{app}_3"], True)
    sim.end(long, on=B, seconds=15)
    sim.delete(f"{app}_1")
    assert [each.outcome for each in (await timeline_of(sim, app)).attempts] == ["succeeded"] * 3


async def test_the_latest_chunks_come_once_each_from_the_log_and_the_documents(tables):
    journal = Journal(tables, 0)
    await journal.take_over()
    written = []
    for count in (1, 9, 2, 30, 1, 3):
        await journal.fold()
        chunks = [HistoryChunk(16, 0, encoded(len(written) + at), went_well=at > 0) for at in range(count)]
        await journal.commit(Changes(history=[*chunks, HistoryChunk(32, 0, encoded(-1))]))
        written += [count] * count
    read = [int(bytes(chunk.body)) async for chunk in journal.read_latest(16)]
    assert (sorted(read), [written[each] for each in read]) == (list(range(46)), written[::-1])
    for page, expected in [(0, [43, 42, 12, 10, 1, 0]), (1, [])]:
        assert [int(bytes(chunk.body)) async for chunk in journal.read_latest(16, setbacks_on=[page])] == expected


@pytest.mark.parametrize("seed", range(10))
def test_skipping_jobs_is_the_same_as_passing_them_one_by_one(seed):
    chance = random.Random(seed)
    table = JobTable(chance.choice([1, 300, 140_000]), Counts())
    for _ in range(6):
        start = chance.randrange(len(table))
        table.move(table.everything[start:][: chance.choice([1, 200, 70_000])], PHASES[:1], chance.choice(PHASES[1:4]))
    for phases in ([Phase.QUEUED, Phase.ASSIGNED], [Phase.RUNNING]):
        span = table.everything[chance.randrange(len(table)) :]
        every = list(table.positions(span, phases))
        assert table.count(span, phases) == len(every)
        for jobs in (0, chance.randint(0, len(every)), max(0, len(every) - 1), len(every)):
            assert [next(table.positions(table.skip(span, phases, jobs), phases), None)] == [*every, None][jobs:][:1]


def test_an_offset_counts_the_jobs_that_match_across_steps(sim):
    app = sim.submit(one={"array": "1-4"}, two={"array": "1-3"}, last={"needs": ["one"], "each_file": "*"})
    sim.finish(stdout=said("hello"))
    for job in (2, 5):
        sim.act("cancel", f"{app}_{job}")
    for filters in ({}, {"state": "queued"}, {"state": "cancelled"}, {"step": "two", "state": "queued"}):
        total = len(sim.page(app, **filters).jobs)
        for first in (None, f"{app}_2", f"{app}_5"):
            every = sim.page(app, first, **filters).jobs
            for offset in range(len(every) + 2):
                page = sim.page(app, first, limit=2, offset=offset, **filters)
                assert (page.jobs, page.total) == (every[offset:][:2], total)
    assert [sim.page(app, brief=brief).jobs[0].attempts[0].stdout for brief in (False, True)] == [said("hello"), None]
