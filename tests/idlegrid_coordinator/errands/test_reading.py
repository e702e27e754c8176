"""The errand that reads nodes, with warehouses that fail."""

import pytest

from idlegrid_coordinator.errands import reading
from idlegrid_coordinator.errands.reading import GridFolder, Reader
from idlegrid_model.errors import UnavailableError
from idlegrid_model.transfers import OUTSIDE, mark_of
from tests.support.dags import Dag
from tests.support.sim import file


class Warehouses:
    def __init__(self, contents):
        self.contents, self.are_up, self.downloads = contents, True, 0

    async def read(self, owner, sha256, at_most):
        if not self.are_up or sha256 not in self.contents:
            raise UnavailableError("it refused")
        self.downloads += 1
        return self.contents[sha256]

    async def pin(self, pin):
        if not self.are_up:
            raise UnavailableError("it is not answering")
        return [sha256 for sha256 in pin.hashes if sha256 not in self.contents]


@pytest.fixture
def dag(sim):
    sim.looks_up = False
    return Dag(sim, "JOB A job.sub\nJOB B job.sub\n", restarts=False)


async def test_an_outage_fails_no_node_and_a_file_is_downloaded_once(sim, dag):
    warehouses = Warehouses(sim.contents)
    reader, request = Reader(warehouses), sim.partition.readings.new.pop()
    warehouses.are_up = False
    with pytest.raises(UnavailableError):
        await reader.read(request)
    warehouses.are_up = True
    sim.send(await reader.read(request))
    assert (dag.states(), warehouses.downloads) == ({"A": "queued", "B": "queued"}, 1)


async def test_cancelled_nodes_wait_for_no_warehouse(sim, dag):
    warehouses = Warehouses(sim.contents)
    warehouses.are_up = False
    dag.act("cancel")
    assert (await Reader(warehouses).read(sim.partition.readings.new.pop())).descriptions == {}


async def test_a_file_that_is_lost_fails_its_node(sim, dag):
    sim.send(await Reader(Warehouses({})).read(sim.partition.readings.new.pop()))
    assert "job.sub: no warehouse has this file" in dag.jobs()["A"].message


async def test_a_file_that_is_too_long_is_not_downloaded(sim, dag, monkeypatch):
    monkeypatch.setattr(reading, "MAX_DESCRIPTION_BYTES", 10)
    warehouses = Warehouses(sim.contents)
    sim.send(await Reader(warehouses).read(sim.partition.readings.new.pop()))
    assert (dag.state, warehouses.downloads) == ("failed", 0)


def test_marks_are_not_files_and_an_empty_file_needs_no_warehouse(dag):
    for each in (mark_of("out"), file("empty", ""), file(f"{OUTSIDE}/etc/x")):
        dag.application.folder.put(each)
    folder = GridFolder(dag.application, content=None)
    assert (folder.entries("out"), folder.read(mark_of("out").path), folder.read("empty")) == ({}, None, b"")
    assert folder.entries("") == {"empty": False, "flow.dag": False, "job.sub": False, "out": True, "script": False}
