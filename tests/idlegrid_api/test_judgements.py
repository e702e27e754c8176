from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_api.doctor.facts import Alarm, Cluster, Facts, Node
from idlegrid_api.doctor.judgements import judge
from idlegrid_api.doctor.migrations import plan_migrations, version_key
from idlegrid_model import VERSION
from idlegrid_model.formats import StoreStatus
from idlegrid_model.operations import QueueKind, QueueStatus
from idlegrid_model.presence import Presence
from idlegrid_model.states import WorkerState
from idlegrid_model.storage import WarehouseStatus
from idlegrid_model.views import WorkerStatus

SERVICES = ("api", "coordinator", "scheduler", "worker-gateway", "warehouse")


def process(service, instance="a:1", version=VERSION, **more):
    return Presence(service=service, instance=instance, version=version, **more)


def others(service):
    return [process(each) for each in SERVICES if each != service]


def queue(name="idlegrid.scheduler", kind="inbox", messages=0, consumers=1, **more):
    figures = {"messages": messages, "consumers": consumers}
    return QueueStatus(name=name, kind=QueueKind(kind), dead_letter=False, **figures, **more)


def worker(state="idle", version=VERSION):
    machine = {"platform": "linux-x86_64", "cpus": 1, "memory": 1, "running": 0, "attributes": {}}
    return WorkerStatus(name="pc", state=WorkerState(state), version=version, last_seen=datetime.now(UTC), **machine)


def warehouse(**changes):
    return {"warehouses": [WarehouseStatus(**{"name": "main", "answers": True, "free_bytes": 1 << 40} | changes)]}


def store(format, *pending):
    return [StoreStatus(name="the folder", format=format, pending=list(pending))]


SOUND = Facts(
    cluster=Cluster([Node("rabbit@a")]),
    queues=[queue(), queue("idlegrid.parked", "parked", consumers=0), queue("idlegrid.warehouse.gone", consumers=0)],
    delivers=True,
    present=others(None),
    silent=[],
    silent_partitions=[],
    workers=[worker()],
    **warehouse(),
)

FAULTS = [
    ({"delivers": False, "queues": None, "present": []}, "broken broker: RabbitMQ does not answer"),
    ({"delivers": False, "cluster": Cluster(alarms=[Alarm("r@a", "disk")])}, "broken broker: r@a has a disk alarm"),
    ({"cluster": Cluster([Node("r@a"), Node("r@b", running=False)])}, "warning broker: r@b is down"),
    ({"cluster": Cluster([Node("r@a", partitions=["r@b"])])}, "warning broker: r@a is cut off from r@b"),
    ({"cluster": Cluster(problem="not set")}, "warning broker: its alarms and nodes are not checked"),
    ({"queues": [queue(available=False)]}, "broken queues: missing, or without a leader: idlegrid.scheduler"),
    ({"queues": [queue(consumers=0)]}, "warning queues: no consumer: idlegrid.scheduler"),
    ({"queues": [queue(messages=5000)]}, "warning queues: a backlog: idlegrid.scheduler (5,000)"),
    ({"queues": [queue(kind="parked", messages=1)]}, "warning queues: 1 message could not be handled"),
    (
        {"present": [*others("warehouse"), process("warehouse", waiting_for=["the database"])]},
        "broken database: it does not answer the warehouse at a:1",
    ),
    ({"present": others("worker-gateway")}, "broken worker-gateway: none runs"),
    ({"present": others("scheduler"), "silent": [process("scheduler")]}, "broken scheduler: none answers"),
    ({"silent": [process("api", "b:2")]}, "warning api: no answer from b:2"),
    ({"present": [*others("api"), process("api", waiting_for=["x"])]}, "broken api: a:1 is waiting for x"),
    ({"present": [*others(None), process("api", "b:2", waiting_for=["x"])]}, "warning api: b:2 is waiting for x"),
    ({"silent_partitions": [3, 16]}, "broken coordinator: no answer for 2 of the 17 partitions: 3, 16"),
    ({"workers": None}, "broken scheduler: none is active"),
    (warehouse(answers=False), "broken warehouse main: it does not answer"),
    (warehouse(answers=False, stopped=True), "warning warehouse main: it was stopped"),
    (warehouse(full=True), "broken warehouse main: it is full"),
    (warehouse(problem="no such bucket"), "broken warehouse main: no such bucket"),
    (warehouse(free_bytes=1024), "warning warehouse main: only 1 KiB is free"),
    (warehouse(lost=2), "broken warehouse main: no warehouse that answers has a good copy of 2 files"),
    (warehouse(short_of_copies=1), "warning warehouse main: too few copies of 1 file"),
    (warehouse(rotten=1), "warning warehouse main: it has found 1 damaged file"),
    ({"workers": []}, "broken workers: none is connected"),
    ({"workers": [worker(), worker("offline", "0")]}, "warning workers: 1 of 2 offline"),
    ({"workers": [worker(), worker("quarantined")]}, "warning workers: 1 of 2 quarantined"),
    ({"workers": [worker(), worker("draining")]}, "warning workers: 1 of 2 draining"),
    ({"workers": [worker("owner"), worker("paused")]}, "warning workers: none takes jobs at the moment"),
    ({"workers": [worker(version="0")]}, "warning workers: 1 with another version"),
    ({"present": [*others(None), process("api", "b:2", "0")]}, "warning upgrades: an older version still runs"),
    (
        {"present": [*others("warehouse"), process("warehouse", stores=store(1, "sort it"))]},
        "warning upgrades: the folder waits for a migration: sort it",
    ),
]


def faults(changes):
    return [each for each in judge(replace(SOUND, **changes)) if each.severity != "ok"]


def test_a_sound_grid_has_a_line_for_each_part_and_no_fault():
    parts = ["broker", "queues", "database", *SERVICES, "warehouse main", "workers", "upgrades"]
    assert [(each.severity, each.part) for each in judge(SOUND)] == [("ok", part) for part in parts]


def test_workers_that_their_owners_are_using_are_counted_and_are_no_fault():
    found = judge(replace(SOUND, workers=[worker(), worker("owner"), worker("owner"), worker("paused")]))
    assert [(each.severity, each.message) for each in found if each.part == "workers"] == [
        ("ok", "4 connected; 2 left to the owner; 1 paused")
    ]


@pytest.mark.parametrize(("changes", "expected"), FAULTS, ids=[expected for _, expected in FAULTS])
def test_each_fault_is_named_once(changes, expected):
    (finding,) = faults(changes)
    assert f"{finding.severity} {finding.part}: {finding.message}".startswith(expected)


@given(st.lists(st.sampled_from([changes for changes, _ in FAULTS]), min_size=1, max_size=6))
def test_whatever_is_wrong_together_has_its_remedies(several):
    found = faults({key: value for changes in several for key, value in changes.items()})
    assert all(each.remedy for each in found)


def test_versions_are_ordered_by_their_numbers():
    versions = ["odd", "0.9.0", "0.10.0.dev1", "0.10.0", "0.10.1", "1.0rc1", "1.0"]
    assert sorted(versions[3:] + versions[:3], key=version_key) == versions


def test_each_store_has_one_process_to_migrate_it():
    replicas = [process("warehouse", f"a:{n}", name=name, stores=store(1, "sort it")) for n, name in enumerate("xxy")]
    assert [(each.warehouse, each.instance) for each in plan_migrations(replicas).pending] == [
        *(("x", "a:1"), ("y", "a:2"))
    ]
    replicas[0].stores = store(2)
    assert [each.warehouse for each in plan_migrations(replicas).pending] == ["y"]


def test_an_older_process_hides_no_migration_and_forbids_it():
    old, new = process("coordinator", "z:1", "0.9", stores=store(1)), process("coordinator", "a:1", "0.10")
    assert plan_migrations([old, new]).refusal is None
    new.stores = store(1, "sort it")
    migrations = plan_migrations([old, new])
    assert ([each.instance for each in migrations.pending], "at z:1 (0.9)" in migrations.refusal) == (["a:1"], True)
