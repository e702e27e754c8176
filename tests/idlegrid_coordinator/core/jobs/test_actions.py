import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError
from idlegrid_model.ids import Target
from idlegrid_model.messages import ModuleExtended, ModulesInUse, Tick
from idlegrid_model.modules import Build, Module, NewBuild
from idlegrid_model.protocol import Stop
from idlegrid_model.requests import Act, AddBuild
from idlegrid_model.spec import Overrides
from idlegrid_model.states import Action
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import PLATFORM, START, USER, file


def test_the_same_key_gives_the_same_application_and_only_for_the_same_request(sim):
    app = sim.submit(key="k", main={})
    sim.restart()
    assert sim.submit(key="k", main={}) == app
    with pytest.raises(ConflictError, match=f"application {app}"):
        sim.submit(key="k", main={"retries": 1})
    assert sim.submit(main={}) != app


def test_a_refused_submit_leaves_nothing(sim):
    with pytest.raises(InvalidError, match="no application 999"):
        sim.submit(main={"after": ["999"]})
    assert sim.records == {}


def test_a_sweep_of_a_million_is_stored_as_a_template_and_a_range(sim):
    app = sim.submit(main={"array": "1-1000000"})
    assert sum(len(record.body) for record in sim.records.values()) < 1000
    sim.restart()
    assert sim.status(app).counts == {"queued": 1_000_000}
    (job,) = sim.page(app, first=f"{app}:main[1000000]").jobs
    assert (job.id, job.name, job.index) == (f"{app}_999999", "main[1000000]", 1_000_000)


def test_cancel_stops_what_runs_and_keeps_what_it_wrote(sim):
    app = sim.submit(main={"array": "1-3"})
    sim.finish()
    running = sim.run()
    assert sim.act("cancel", app) == 2
    assert sim.take(Stop) == [Stop(assignment=running.id, jobs=[1])]
    assert (sim.status(app).state, sim.outcomes(app, 1)) == ("cancelled", ["cancelled"])
    sim.end(running, "cancelled", seconds=4.0)
    assert sim.jobs(app)[1].attempts[0].seconds == 4
    assert sim.act("cancel", app) == 0


def test_cancelling_an_ended_application_does_not_change_how_it_ended(sim):
    app = sim.submit(main={})
    sim.finish("failed")
    sim.act("cancel", app)
    assert sim.status(app).state == "failed"


def test_hold_stops_a_job_and_release_runs_it_again_without_using_a_retry(sim):
    app = sim.submit(main={})
    running = sim.run()
    sim.act("hold", f"{app}_0")
    assert sim.take(Stop) and sim.status(app).stalled
    sim.act("release", f"{app}_0")
    second = sim.run()
    sim.end(running, "failed")
    sim.end(second)
    assert (sim.states(app), sim.outcomes(app)) == (["succeeded"], ["failed", "succeeded"])


def test_a_released_job_still_waits_for_what_it_needs(sim):
    app = sim.submit(a={}, b={"needs": ["a"]})
    sim.act("hold", app)
    sim.act("release", app)
    assert sim.states(app) == ["queued", "waiting"]


def test_retry_reruns_only_what_did_not_succeed_with_new_inputs_and_limits(sim):
    app = sim.submit(main={"array": "1-2", "inputs": [file("run.sh", "bad"), file("data")], "memory": "1G"})
    sim.finish()
    sim.finish("failed")
    overrides = Overrides(inputs=[file("run.sh", "good"), file("extra")], memory="2G", disk="3M", timeout="1m")
    assert sim.act("retry", app, overrides) == 1
    sim.restart()
    again = sim.run()
    assert [(task.job, task.attempt) for task in again.tasks] == [(1, 2)]
    assert again.inputs == [file("run.sh", "good"), file("data"), file("extra")]
    assert (again.template.memory, again.template.disk, again.template.timeout) == (2 << 30, 3 << 20, 60)
    assert sim.jobs(app)[1].reason is None


def test_a_retry_that_replaces_no_input_is_told_what_would_work(sim):
    app = sim.submit(make={"each_line": ["a"]}, merge={"needs": ["make"], "inputs": [file("merge.py")]})
    sim.finish("failed")
    overrides = Overrides(inputs=[file("make.py")])
    with pytest.raises(InvalidError, match=f"lines were read at submit.* has no inputs, {app}:make"):
        sim.act("retry", app, overrides)
    assert sim.act("retry", f"{app}:make", overrides)


@pytest.mark.parametrize(
    ("paths", "cause"), [(["data", "data/more"], "both a file and the folder"), (["fixed"], "which are data")]
)
def test_a_retry_with_a_wrong_input_changes_nothing(sim, paths, cause):
    app = sim.submit(main={"inputs": [file("data")]})
    sim.finish("failed")
    with pytest.raises(InvalidError, match=cause):
        sim.act("retry", app, Overrides(inputs=list(map(file, paths))))
    assert sim.states(app) == ["failed"]


@pytest.mark.parametrize(("suffix", "cause"), [("_2", "from 0 to 1"), (":mian", "'main'"), (":main[0]", "no index 0")])
def test_an_unknown_job_is_an_error_that_says_why(sim, suffix, cause):
    app = sim.submit(main={"array": "1-2"})
    with pytest.raises(NotFoundError, match=cause):
        sim.act("cancel", f"{app}{suffix}")


def test_only_its_owner_and_administrators_know_of_an_application(sim):
    app = sim.submit(main={})
    with pytest.raises(NotFoundError):
        sim.send(Act(Caller("other", Role.USER), Target(app), Action.CANCEL))
    assert sim.send(Act(Caller("other", Role.ADMIN), Target(app), Action.CANCEL)).changed == 1


def test_a_build_added_to_a_pinned_version_opens_its_platform(sim):
    builds = {"windows-x86_64": Build(file("tool.exe")), PLATFORM: Build(file("tool"))}
    pinned = Module("tool", "1", "admin", START, {"windows-x86_64": builds["windows-x86_64"]})
    sim.submit(modules={"tool": pinned}, main={"module": "tool"})
    sim.send(ModuleExtended(Module("tool", "2", "admin", START, builds)))
    assert [each.shape.platforms for each in sim.demand.backlogs] == [("windows-x86_64",)]
    sim.send(ModuleExtended(Module("tool", "1", "admin", START, builds)))
    assert [each.shape.platforms for each in sim.demand.backlogs] == [(PLATFORM, "windows-x86_64")]
    assert sim.run().module == builds[PLATFORM]


def test_a_build_whose_event_was_missed_is_asked_for_at_the_next_tick(sim):
    registry = Registry(1, START, [])

    def add(platform):
        new = NewBuild(name="tool", platform=platform, build=Build(file(platform)))
        return registry.handle(AddBuild(USER, new, START))

    sim.submit(modules={"tool": add("windows-x86_64")}, main={"module": "tool"})
    add(PLATFORM)
    registry.take_changes()
    sim.send(Tick())
    registry.handle(*sim.take(ModulesInUse))
    ((_, extended),) = registry.take_changes().outgoing
    sim.send(extended)
    assert sim.run().module == Build(file(PLATFORM))


def test_pages_cover_every_job_once_in_job_order(sim):
    app = sim.submit(a={"array": "1-5"}, b={"array": "1-4"})
    sim.act("hold", f"{app}:a[2]")
    seen, cursor = [], None
    while True:
        page = sim.page(app, first=cursor, limit=3, state="queued")
        seen += [job.name for job in page.jobs]
        if not (cursor := page.next_cursor):
            break
    assert seen == ["a[1]", "a[3]", "a[4]", "a[5]", "b[1]", "b[2]", "b[3]", "b[4]"]
    assert len(sim.page(app, step="b").jobs) == 4
