import msgspec
import pytest

from idlegrid_coordinator.core.cache import searches
from idlegrid_coordinator.core.state.changes import Changes, HistoryChunk, encoded
from idlegrid_coordinator.core.state.history import COMMON_PAGE
from idlegrid_coordinator.core.views import job_reasons
from idlegrid_coordinator.errands import recall
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.files import Stream
from idlegrid_model.ids import Target, partition_of_user
from idlegrid_model.modules import Build, Module
from idlegrid_model.requests import Submit
from idlegrid_model.spec import Overrides
from idlegrid_model.storage import Release
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import PLATFORM, START, USER, B, file, workflow

NEW = "it has no earlier result"


def submit(sim, modules=None, **steps):
    return sim.submit(modules=modules, **{name: {"cache": True, **step} for name, step in steps.items()})


def run_all(sim, outputs=lambda assignment, task: [], **result):
    """Returns the names of the jobs that ran."""
    names = []
    while sim.demand.backlogs:
        assignment = sim.run()
        (task,) = assignment.tasks
        names.append(assignment.template.job_name(task.index))
        sim.end(assignment, outputs=outputs(assignment, task), **result)
    return names


def as_named(assignment, task):
    """A file for each pattern, whose content follows from the inputs'."""
    content = repr([each.sha256 for each in assignment.inputs + task.inputs])
    rules = assignment.template.output_rules(task.index, {"index": str(task.index), **task.params})
    return [file(prefix + glob, content) for glob, prefix in rules]


def causes(sim, app):
    return [job.ran_because for job in sim.jobs(app)]


def paths(sim, app):
    return [[each.path for each in job.deciding_attempt.outputs] for job in sim.jobs(app)]


def module(version, content):
    return {"tool": Module("tool", version, "developer", START, {PLATFORM: Build(file("tool", content))})}


def test_a_hit_has_the_whole_result_pinned_for_itself_and_costs_nothing(sim):
    log = file("a long log")
    result = {"stdout": Stream(2, b"hi"), "stderr": Stream(9000, sha256=log.sha256), "result": {"score": 1}}
    first = submit(sim, main={"outputs": ["out"]})
    sim.finish(outputs=[file("out")], exit_code=0, seconds=60, **result)
    usage = msgspec.json.encode(sim.partition.usage.usages)
    second = submit(sim, renamed={"outputs": ["out"], "memory": 2**30, "retries": 2, "requirements": "Memory > 1"})
    sim.restart()
    (job,) = sim.jobs(second)
    assert (job.state, job.exit_code, job.reused_from, job.ran_because) == ("succeeded", 0, f"{first}_0", None)
    assert {name: getattr(job.deciding_attempt, name) for name in result} == result
    assert (paths(sim, second), sim.status(second).reused, sim.status(first).reused) == ([["out"]], 1, 0)
    holder = sim.partition.applications[second].holder
    assert {(claim.keeping.holder, claim.sha256, claim.job) for claim in sim.pinned} == {
        (holder, log.sha256, 0),
        (holder, file("out").sha256, 0),
    }
    assert msgspec.json.encode(sim.partition.usage.usages) == usage
    assert [(each.event, each.message) for each in sim.events(job.id)[1:]] == [
        ("reused", f"the result of job {first}_0"),
        ("succeeded", None),
    ]
    assert sim.events(f"{first}_0")[1].message == f"not reused: {NEW}"


A_FILE, AN_ARCHIVE, ANOTHER = file("a"), file("x.zip"), file("y.zip")
BASE = {
    "run": ["tool", "{mode}"],
    "values": {"mode": "fast"},
    "env": {"X": "1"},
    "inputs": [A_FILE, file("b")],
    "unpack": [AN_ARCHIVE, ANOTHER],
    "stdin": "a",
    "outputs": ["out"],
}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"run": ["tool fast"]}, "the command changed"),
        ({"values": {"mode": "slow"}}, "the command changed"),
        ({"env": {"X": "2"}}, "variable X changed"),
        ({"env": {"Y": "1"}}, "variable Y was added, variable X was removed"),
        ({"inputs": [A_FILE, file("b", "edited")]}, "input 'b' changed"),
        ({"inputs": [A_FILE, msgspec.structs.replace(file("b"), executable=True)]}, "input 'b' changed"),
        ({"inputs": [A_FILE, file("c", "b")]}, "input 'c' was added, input 'b' was removed"),
        (
            {"inputs": [A_FILE, *map(file, "bcdefg")]},
            "input 'c' was added, input 'd' was added, input 'e' was added, and 2 more",
        ),
        ({"unpack": [file("x.zip", "edited"), ANOTHER]}, "archive 'x.zip' changed"),
        ({"unpack": [ANOTHER, AN_ARCHIVE]}, "the order of the archives changed"),
        ({"stdin": "b"}, "stdin changed"),
        ({"outputs": ["out", "more"]}, "the output patterns changed"),
        ({"image": "debian:12"}, "the image was added"),
        ({"requirements": 'OpSys == "WINDOWS"'}, "the platform changed"),
        ({"inputs": [file("b"), A_FILE], "values": {"mode": "fast", "unused": "1"}, "priority": 3}, None),
    ],
)
def test_a_job_runs_again_only_for_what_could_change_its_result_and_says_what(sim, change, cause):
    submit(sim, main=BASE)
    run_all(sim)
    app = submit(sim, main=BASE | change)
    assert causes(sim, app) == [cause]
    sim.restart()
    assert causes(sim, app) == [cause]
    assert (run_all(sim), causes(sim, app)) == (["main"] * bool(cause), [cause])
    assert not any(key.startswith("misses/") for key in sim.records)


def test_a_modules_version_and_builds_count_and_an_older_result_is_still_there(sim):
    for modules, cause in [
        (module("1", "old"), NEW),
        (module("2", "old"), "the module changed"),
        (module("2", "removed, and added again"), "the module changed"),
        (module("1", "old"), None),
    ]:
        assert causes(sim, submit(sim, modules, main={"module": "tool"})) == [cause]
        run_all(sim)


def test_results_are_not_shared_between_users_or_platforms(sim):
    names = (f"user{number}" for number in range(1000))
    neighbour = Caller(next(name for name in names if partition_of_user(name) == sim.number), Role.USER)
    for caller, platform, cause in [
        (USER, PLATFORM, NEW),
        (neighbour, PLATFORM, NEW),
        (USER, "windows-x86_64", "the platform changed"),
    ]:
        spec = msgspec.structs.replace(workflow(main={"cache": True}), platform=platform)
        assert causes(sim, int(sim.send(Submit(caller, platform, "", spec, {})).id)) == [cause]
        sim.finish()


def test_only_successes_of_steps_with_cache_are_reused_and_never_by_a_final_step(sim):
    sim.submit(main={})
    run_all(sim)
    assert not any(chunk.labels or chunk.page == COMMON_PAGE for chunk in sim.chunks)
    failed = submit(sim, main={})
    sim.finish("failed")
    assert causes(sim, failed) == [NEW]
    for expected in (["main", "last"], ["last"]):
        submit(sim, main={}, last={"always": True})
        assert run_all(sim) == expected
    assert (sim.act("retry", failed), sim.states(failed), causes(sim, failed)) == (1, ["succeeded"], [None])


def test_a_refreshed_result_takes_the_place_of_the_old_one(sim):
    submit(sim, main={})
    run_all(sim, result={"run": 1})
    assert causes(sim, submit(sim, main={"cache": "refresh"})) == ["a fresh run was asked for"]
    run_all(sim, result={"run": 2})
    assert sim.jobs(submit(sim, main={}))[0].result == {"run": 2}


@pytest.mark.parametrize(
    "sweep",
    [
        {"array": "1-3"},
        {"each_line": ["a", "b", "c"]},
        {"each_line": ["a", "a", "a"], "run": ["echo", "{line}"]},
        {"each_row": {"columns": ["x", "y"], "rows": [["1", "a"], ["1", "b"], ["2", "c"]]}, "run": ["echo", "{x}"]},
        {"param": {"x": ["1"], "copy": ["a", "b", "c"]}, "run": ["echo", "{x}"]},
    ],
)
def test_jobs_with_one_command_keep_their_own_results(sim, sweep):
    steps = {"lead": sweep, "follow": {"each_job": "lead", "needs": ["lead"], "run": ["follow"]}}
    first = submit(sim, **steps)
    assert len(run_all(sim)) == 6
    assert [job.reused_from for job in sim.jobs(submit(sim, **steps))] == [f"{first}_{job}" for job in range(6)]


@pytest.mark.parametrize(
    ("before", "after", "ran"),
    [
        ({"array": "2-3"}, {"array": "1-3"}, [1]),
        ({"each_line": ["b", "c"]}, {"each_line": ["a", "b", "c"]}, [0]),
        ({"param": {"line": ["b"], "n": ["1", "2"]}}, {"param": {"line": ["a", "b"], "n": ["1", "2"]}}, [0, 1]),
        (
            {"each_row": {"columns": ["line"], "rows": [["b"]]}},
            {"each_row": {"columns": ["remark", "line"], "rows": [["", "a"], ["", "b"]]}},
            [0],
        ),
        ({"each_line": ["b"], "shell": "a $IDLEGRID_INDEX {line}", "run": None}, {"each_line": ["a", "b"]}, [0, 1]),
    ],
)
def test_adding_items_runs_only_those_unless_the_command_reads_its_index(sim, before, after, ran):
    step = {"run": ["echo", "{line}", "{n}"], **before}
    submit(sim, main=step)
    run_all(sim)
    submit(sim, main=step | after)
    assert run_all(sim) == [f"main[{index}]" for index in ran]


def test_outputs_move_to_the_folder_of_the_job_that_reuses_them(sim):
    step = {"outputs": ["log", "{stem}.out"]}
    submit(sim, old=step | {"each_file": [file("b.in")]})
    run_all(sim, as_named)
    app = submit(sim, new=step | {"each_file": [file("a.in"), file("b.in")]})
    assert run_all(sim, as_named) == ["new[0]"]
    assert paths(sim, app) == [["new/0/log", "a.out"], ["new/1/log", "b.out"]]


def test_an_output_that_only_looks_as_if_it_were_in_the_jobs_folder_is_never_moved(sim):
    step = {"outputs": ["log", "main/0/{stem}"]}
    submit(sim, main=step | {"each_file": [file("b.in")]})
    run_all(sim, as_named)
    app = submit(sim, main=step | {"each_file": [file("a.in"), file("b.in")]})
    run_all(sim, as_named)
    assert paths(sim, app)[1] == ["main/1/log", "main/0/b"]


def test_a_step_that_runs_again_and_gives_the_same_bytes_runs_nothing_after_it(sim):
    def screen(*contents):
        parts = [file(f"part{number}", content) for number, content in enumerate(contents)]
        app = submit(
            sim,
            split={"run": ["split", *contents], "outputs": ["part*"]},
            search={"needs": ["split"], "each_file": "part*", "outputs": ["{stem}.hits"]},
            sort={"needs": ["search"], "each_job": "search", "outputs": ["{stem}.sorted"]},
            merge={"needs": ["sort"], "when": "size(sort.n) == 2"},
        )
        sim.finish(outputs=parts[:2])
        run_all(sim, as_named, result={"n": 1})
        assert sim.status(app).state == "succeeded"
        return {job.name: job.ran_because for job in sim.jobs(app) if not job.reused_from}

    assert len(screen("a", "b")) == 6
    assert screen("a", "b", "ignored") == {"split": "the command changed"}
    assert screen("a", "edited") == {
        "split": "the command changed",
        "search[1]": "input 'part1' changed",
        "sort[1]": "input 'part1.hits' changed",
        "merge": "input 'part1.sorted' changed",
    }


def test_a_loop_never_reuses_its_own_earlier_iteration(sim):
    first = submit(sim, poll={"until": "ready"})
    for ready in (False, False, True):
        sim.finish(result={"ready": ready})
    second = submit(sim, poll={"until": "ready"})
    assert [job.reused_from for job in sim.jobs(second)] == [f"{first}_{job}" for job in range(3)]


def test_a_result_can_be_reused_for_as_long_as_any_job_has_it(sim):
    first = submit(sim, main={})
    run_all(sim)
    second, third = submit(sim, main={}), submit(sim, main={})
    sim.delete(third)
    sim.delete(first)
    fourth = submit(sim, main={})
    assert sim.jobs(fourth)[0].reused_from == f"{second}_0"
    sim.delete(second)
    sim.delete(f"{fourth}_0")
    assert causes(sim, submit(sim, main={})) == ["its earlier result was deleted"]
    sim.delete(fourth)
    assert causes(sim, submit(sim, main={})) == [NEW]


def test_a_result_whose_files_are_not_safe_is_not_reused(sim, monkeypatch):
    monkeypatch.setattr(recall, "_PAUSE_SECONDS", 0)
    step = {"each_file": [file("a"), file("b"), file("c"), file("d")], "outputs": ["{stem}.out"]}
    first = submit(sim, main=step)
    run_all(sim, as_named)
    lost, away, late, _ = (job.deciding_attempt.outputs[0].sha256 for job in sim.jobs(first))
    sim.pin_answers = iter([({lost}, {away, late}), *[(set(), {away})] * 10])
    assert causes(sim, submit(sim, main=step)) == [
        "its earlier outputs are gone",
        "the warehouse with its earlier outputs does not answer",
        None,
        None,
    ]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("contents", [["new"], ["new", "old"]], ids=["changed", "changed back"])
def test_a_job_whose_inputs_are_replaced_as_it_runs_leaves_no_result_to_reuse(sim, contents, restarts):
    def step(content):
        return {"array": "0-2", "inputs": [file("data", content)]}

    app = submit(sim, main=step("old"))
    failing, running = sim.run(), sim.run(B)
    for content in contents:
        sim.end(failing, "failed")
        sim.act("retry", app, Overrides(inputs=[file("data", content)]))
        if restarts:
            sim.restart()
        failing = sim.run()
    sim.end(failing)
    sim.end(running, on=B)
    run_all(sim)
    assert [bool(job.reused_from) for job in sim.jobs(submit(sim, main=step(contents[-1])))] == [True, False, True]


def test_a_retry_of_one_item_leaves_the_others_results_good(sim):
    app = submit(sim, main={"each_file": [file("a"), file("b")]})
    sim.finish("failed")
    running = sim.run(B)
    sim.act("retry", app, Overrides(inputs=[file("a", "mended")]))
    sim.end(running, on=B)
    run_all(sim)
    assert sim.status(submit(sim, main={"each_file": [file("a", "mended"), file("b")]})).reused == 2


def test_an_answer_applies_only_to_jobs_that_are_still_as_they_were_sought(sim):
    step = {"array": "0-3", "inputs": [file("data")], "outputs": ["out"]}
    submit(sim, main=step)
    run_all(sim, as_named)
    sim.looks_up = False
    app = submit(sim, main=step)
    assert "earlier result" in job_reasons.explain(sim.partition.applications[app], Target(app))[0].message
    answer = sim.recall()
    sim.act("hold", f"{app}_0")
    assert not sim.status(app).stalled
    sim.act("cancel", f"{app}_1")
    sim.delete(f"{app}_2")
    sim.take(Release)
    sim.send(answer)
    sim.send(answer)
    assert sim.states(app) == ["held", "cancelled", "cancelled", "succeeded"]
    assert (sim.status(app).stalled, [each.jobs for each in sim.take(Release)]) == (True, [(2, 3)])
    sim.act("release", app)
    answer = sim.recall()
    sim.act("retry", app, Overrides(inputs=[file("data", "edited")]))
    sim.looks_up = True
    sim.send(answer)
    assert causes(sim, app) == ["input 'data' changed"] * 2 + [None] * 2


def test_a_search_that_a_restart_or_a_deletion_overtakes_is_ignored(sim):
    submit(sim, main={})
    run_all(sim)
    sim.looks_up = False
    kept, deleted = submit(sim, main={}), submit(sim, main={})
    late, in_vain = sim.recall(), sim.recall()
    sim.delete(deleted)
    sim.send(in_vain)
    sim.restart()
    sim.send(late)
    assert sim.states(kept) == ["waiting"]
    sim.send(sim.recall())
    assert sim.states(kept) == ["succeeded"]


def test_a_vast_sweep_is_looked_up_only_a_little_ahead_of_its_workers(sim, monkeypatch):
    monkeypatch.setattr(searches, "QUEUED_AHEAD", 300)
    sim.looks_up = False
    app = submit(sim, main={"array": "1-1000000"})
    in_flight = searches.SEARCHES_AT_ONCE * searches.JOBS_PER_SEARCH
    assert sum(len(search.jobs) for search in sim.partition.searches.new) == in_flight
    sim.looks_up = True
    sim.send(sim.recall())
    queued = sim.status(app).counts["queued"]
    assert in_flight <= queued <= 300 + in_flight
    assert sim.states(submit(sim, other={})) == ["queued"]
    sim.assign(slots=queued)
    assert sim.status(app).counts["waiting"] < 1_000_000 - queued


def test_large_results_come_a_few_at_a_time(sim, monkeypatch):
    monkeypatch.setattr(recall, "_MOST_BYTES", 1)
    submit(sim, main={"array": "1-3"})
    run_all(sim)
    sim.looks_up = False
    app = submit(sim, main={"array": "1-3"})
    for reused in (1, 2, 3):
        sim.send(sim.recall())
        assert sim.status(app).reused == reused


async def test_the_journal_gives_labelled_chunks_newest_first_and_reads_none_that_is_not_wanted(tables, monkeypatch):
    journal = Journal(tables, 3)
    await journal.take_over()
    for run in range(40):
        chunks = [HistoryChunk(run, 0, encoded([]), labels) for labels in (["every"], ["every"], [f"only {run}"], [])]
        await journal.commit(Changes(history=chunks))
        if run == 38:
            await journal.fold()
    find, documents = tables.history.find, []

    async def counted(*query, **options):
        documents.extend(found := await find(*query, **options))
        plan = await tables.history._collection.find(*query, sort=[options["sort"]], limit=options["limit"]).explain()
        assert plan["executionStats"]["totalDocsExamined"] == len(found)
        return found

    monkeypatch.setattr(tables.history, "find", counted)
    every = [chunk.application async for chunk in journal.read_labelled({"every"})]
    assert every == sorted([*range(40)] * 2, reverse=True)
    documents.clear()
    wanted, given = {"every", "only 2", "only 30", "none"}, []
    async for chunk in journal.read_labelled(wanted):
        given.append((chunk.application, *chunk.labels))
        wanted -= {*chunk.labels}
    assert (given, len(documents)) == ([(39, "every"), (30, "only 30"), (2, "only 2")], 2)
