"""What a worker tells the scheduler of its GPUs, disk, jobs, files and terms."""

from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.affinity import LARGE_FILE_BYTES, MAX_FILES_TOLD
from idlegrid_model.protocol import Capacity, Load, Terms
from idlegrid_model.timing import TICK
from idlegrid_worker.decisions.stock import Stock
from tests.idlegrid_worker.decisions.test_state import Sim, told


def test_a_job_waits_for_gpus_and_gets_those_that_come_free():
    sim = Sim(cpus=4, devices="abc")
    [two], [one], [last] = sim.assign(gpus=2), sim.assign(gpus=1), sim.assign(gpus=2)
    assert sim.assign(gpus=4) == []
    assert sim.capacity().free_gpus == 0
    sim.end(two)
    sim.settle()
    assert (one.devices, last.devices) == (("c",), ("a", "b"))


def test_the_disk_is_the_least_of_what_is_there_and_what_owner_and_group_allow():
    sim = Sim(disk=80)
    disks = [sim.capacity(TICK).disk]
    for measured, allowed in ((70, None), (None, 60), (None, None), (90, 85)):
        sim.state.on_readings({}, measured)
        sim.state.on_terms(Terms(disk=allowed))
        disks.append(sim.capacity().disk)
    assert disks == [80, 70, 60, 70, 80]


def test_a_disk_that_shrinks_below_what_is_requested_keeps_out_only_jobs_that_ask_for_some():
    sim = Sim(cpus=3, disk=100)
    [first] = sim.assign(disk=70)
    sim.settle()
    assert sim.capacity(0.1).free_disk == 30
    sim.state.on_terms(Terms(disk=50))
    assert sim.capacity().free_disk == 0
    assert sim.assign(disk=51) == []
    [none], [some] = sim.assign(), sim.assign(disk=1)
    sim.settle()
    assert sim.placed == [first, none]
    sim.end(first)
    assert (sim.capacity().free_disk, sim.placed[-1]) == (49, some)


def test_loads_are_the_placed_jobs_and_the_waiting_ones_that_are_not_short():
    sim = Sim(cpus=4, devices="a")
    sim.assign(step="unknown", memory=5, disk=7)
    sim.assign(step="timeout", timeout=10, expected=60)
    sim.assign(step="expected", timeout=1e12, expected=6, gpus=1)
    sim.assign(step="overdue", expected=0.1)
    sim.settle()
    sim.now += 1
    sim.assign(5, step="short", expected=0.1)
    sim.assign(step="wide", cpus=2, timeout=1e12)
    assert sim.capacity().loads == [
        Load("ada", 1, 5, 0, 7, 1, None, key=1, application=17),
        Load("ada", 1, 0, 0, 0, 1, 9, key=2, application=17),
        Load("ada", 1, 0, 1, 0, 1, 5, key=3, application=17),
        Load("ada", 1, 0, 0, 0, 1, 0, key=4, application=17),
        Load("ada", 2, 0, 0, 0, 0, 1e9, key=10, application=17),
    ]


def test_the_end_of_a_long_job_is_told_even_while_others_wait():
    sim = Sim(cpus=1)
    first, *_ = sim.assign(3, expected=60)
    assert len(sim.capacity().loads) == 3
    sim.end(first)
    assert len(sim.capacity().loads) == 2


def test_readings_wait_for_the_tick():
    sim = Sim()
    sim.state.on_readings({"LoadAvg": 0.5}, None)
    assert sim.settle(1) == []
    assert sim.capacity(TICK).readings == {"LoadAvg": 0.5}


def test_terms_are_echoed_at_once_even_if_they_change_nothing():
    sim = Sim()
    sim.assign()
    sim.settle()
    for _ in range(2):
        assert sim.state.on_terms(Terms()) == []
        assert sim.capacity().terms == Terms()


def test_a_closed_worker_sends_its_jobs_away_and_has_no_room_until_other_terms_come():
    sim = Sim(devices="a")
    jobs = sim.assign(3)
    assert sim.state.on_terms(Terms(closed=True)) == jobs
    sim.state.give_back(jobs)
    assert sim.assign() == []
    report, capacity = sim.settle()
    assert len(told([report])) == 4
    assert (capacity.free_cpus, capacity.free_gpus, capacity.spare_seconds, capacity.draining) == (0, 0, 0, False)
    sim.state.on_terms(Terms())
    assert sim.capacity().free_cpus == 2


def test_a_file_that_comes_or_goes_is_told_at_once_but_a_new_order_is_not():
    sim = Sim()
    for number in (1, 2):
        sim.state.stock.add(sha256_of(number), LARGE_FILE_BYTES)
    assert sim.capacity().files == [2, 1]
    sim.state.stock.use(sha256_of(1), LARGE_FILE_BYTES)
    sim.state.stock.add(sha256_of(3), LARGE_FILE_BYTES - 1)
    assert sim.settle() == []
    sim.state.stock.remove(sha256_of(2), LARGE_FILE_BYTES)
    assert sim.capacity().files == [1]


def test_of_too_many_files_the_most_recently_used_are_told():
    stock = Stock()
    for number in range(MAX_FILES_TOLD + 2):
        stock.add(sha256_of(number), LARGE_FILE_BYTES)
    stock.use(sha256_of(0), LARGE_FILE_BYTES)
    assert stock.keys() == [0, *range(MAX_FILES_TOLD + 1, 2, -1)]


def sha256_of(key):
    return f"{key:012x}".ljust(64, "0")


ASSIGN = st.fixed_dictionaries({"cpus": st.integers(1, 2), "gpus": st.integers(0, 3), "disk": st.integers(0, 60)})
TERMS = st.builds(Terms, disk=st.none() | st.integers(0, 120), closed=st.booleans())


@given(st.lists(ASSIGN | TERMS | st.integers(0, 3), max_size=30))
def test_whatever_happens_no_device_is_shared_no_disk_is_overbooked_and_all_comes_back(events):
    sim = Sim(cpus=4, devices="abc", disk=100)
    packer = sim.state.packer
    for event in events:
        if isinstance(event, dict):
            sim.assign(**event)
        elif isinstance(event, Terms):
            sim.state.give_back(sim.state.on_terms(event))
        elif event < len(packer.placed):
            sim.end(list(packer.placed)[event])
        before = len(sim.placed)
        for capacity in sim.settle(0.1, Capacity):
            assert len(capacity.loads) == len(sim.state.jobs())
        devices = [device for job in packer.placed for device in job.devices]
        assert len(set(devices)) == len(devices) == sum(job.needs.gpus for job in packer.placed)
        if any(job.needs.disk for job in sim.placed[before:]):
            assert sum(job.needs.disk for job in packer.placed) <= packer.total.disk
    sim.state.give_back(sim.state.jobs())
    sim.state.on_terms(Terms())
    capacity = sim.capacity()
    assert (capacity.free_cpus, capacity.free_gpus, capacity.free_disk, capacity.loads) == (4, 3, 100, [])
