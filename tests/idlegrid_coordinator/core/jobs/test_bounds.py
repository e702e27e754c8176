"""Messages and writes stay small, however much is queued."""

import msgspec

from idlegrid_model.files import Stream
from idlegrid_model.limits import MAX_MESSAGE_BYTES
from idlegrid_model.messages import Proposal, Proposals
from idlegrid_model.protocol import Assignment
from tests.support.sim import PLATFORM, file, worker


def test_demand_is_bounded_and_jobs_that_fit_nowhere_hide_no_others(sim):
    stuck = {f"s{number}": {"priority": number, "cpus": 4000} for number in range(1, 3000)}
    sim.submit(**stuck, plain={})
    shapes = [(each.shape.priority, each.shape.cpus) for each in sim.demand.backlogs]
    assert shapes == [(priority, 4000) for priority in range(2999, 2967, -1)] + [(0, 1)]
    sim.assign()
    assert [each.shape.priority for each in sim.demand.backlogs[-2:]] == [2967, 0]


def test_an_assignment_of_long_values_is_split(sim):
    sim.submit(main={"each_line": ["x" * 100_000] * 50})
    assignments = sim.assign(slots=50)
    assert sum(len(each.tasks) for each in assignments) == 50
    assert max(len(msgspec.json.encode(each)) for each in assignments) < MAX_MESSAGE_BYTES / 2


def test_a_page_of_long_commands_or_streams_is_cut_short(sim):
    streams = sim.submit(main={"array": "1-1000"})
    sim.end(*sim.assign(slots=1000), stdout=Stream(4096, bytes(4096)), stderr=Stream(4096, bytes(4096)))
    commands = sim.submit(main={"array": "1-1000", "run": ["echo", "x" * 100_000]})
    for app in (streams, commands):
        page = sim.page(app)
        assert len(msgspec.json.encode(page)) < MAX_MESSAGE_BYTES / 2
        assert page.next_cursor == f"{app}_{len(page.jobs)}"


def test_a_steps_outputs_are_stored_once_however_many_steps_need_them(sim):
    sim.submit(source={"outputs": ["*"]}, **{f"s{number}": {"needs": ["source"]} for number in range(20)})
    output = file("shared")
    sim.finish(outputs=[output])
    sim.restart()
    assert sum(bytes(record.body).count(output.sha256.encode()) for record in sim.records.values()) == 1
    assert [each.inputs for each in sim.assign(slots=20)] == [[output]] * 20


def test_one_batch_does_not_list_a_wide_steps_outputs_for_every_worker_at_once(sim):
    sim.submit(wide={"outputs": ["*"]}, sweep={"needs": ["wide"], "array": "0-9"})
    sim.finish(outputs=[file(str(number)) for number in range(12_000)])
    shape = sim.demand.backlogs[0].shape
    sim.send(Proposals([Proposal(name, shape, worker(name), PLATFORM, 1, 0.0, 1) for name in "abcde"]))
    assert len(sim.take(Assignment)) == 2
    assert [answer.last_sequence is None for answer in sim.demand.answers] == [False, False, True, True, True]
    assert len(sim.assign()) == 1
