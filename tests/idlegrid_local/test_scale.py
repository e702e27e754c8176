"""What `scale` and `restart` decide, and what they refuse."""

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_local import retiring, settings
from idlegrid_local.files import write_private
from idlegrid_local.grid import LocalGrid, restart_order
from idlegrid_local.plan import Plan
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.services import SERVICES
from idlegrid_local.settings import MAX_REPLICAS, Options
from idlegrid_model.errors import ConflictError, FormatError, InvalidError
from idlegrid_model.storage import WarehouseStatus
from tests.support.grid import RunningGrid

counts = st.dictionaries(st.sampled_from(list(SERVICES)), st.integers(1, 3))


def specs(plan):
    return {name: plan.service(name) for name in plan.replicas()}


@hypothesis.settings(max_examples=25)
@given(counts, counts)
def test_scaling_changes_no_process_that_stays_and_gives_each_its_own_port_and_folder(tmp_path_factory, first, second):
    folder = tmp_path_factory.getbasetemp() / "no grid"
    old = Plan(folder, settings.load(folder / "settings.json")).with_options(Options().scaled(first))
    new = old.with_options(old.settings.options.scaled(second))
    before, after = specs(old), specs(new)
    assert all(before[name] == after[name] for name in before.keys() & after.keys())
    assert (new.access(), new.worker_url()) == (old.access(), old.worker_url())
    assert {name: len(new.replicas_of(name)) for name in SERVICES} == dict.fromkeys(SERVICES, 1) | first | second
    for variable in ("IDLEGRID_LISTEN", "IDLEGRID_WAREHOUSE_NAME", "IDLEGRID_WAREHOUSE_DIR"):
        values = [spec.env[variable] for spec in after.values() if variable in spec.env]
        assert len(set(values)) == len(values) > 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["api"], "should look like api=2"),
        (["api=two"], "should look like api=2"),
        (["api=2", "api=3"], "twice"),
        (["api=2", "gateway=2"], "worker-gateway"),
        (["api=0"], f"from 1 to {MAX_REPLICAS}"),
    ],
)
def test_a_wrong_count_is_refused_and_nothing_is_remembered(tmp_path, words, said):
    grid = RunningGrid(tmp_path)
    done = grid.cli("scale", *words, check=False)
    assert (done.returncode, said in done.stderr) == (2, True)
    assert set(grid.local.scale({}).values()) == {1}


@pytest.mark.parametrize(
    ("staying", "leaving", "said"),
    [
        ({}, {"full": True}, None),
        ({}, {"answers": False}, "it does not answer"),
        ({}, {"short_of_copies": 3}, "3 of its files"),
        ({}, {"left_short": 2}, "2 of its files"),
        ({}, {"repaired_without": ""}, "has not handed over"),
        ({"full": True}, {}, "main cannot take files"),
        ({"answers": False}, {}, "main cannot take files"),
    ],
)
def test_a_warehouse_stays_unless_its_hand_over_is_known_to_be_whole(staying, leaving, said):
    fields = {"main": staying, "warehouse-2": leaving}
    usual = {"answers": True, "repaired_without": "warehouse-2"}
    statuses = [WarehouseStatus(name=name, **usual | own) for name, own in fields.items()]
    cause = retiring.hindrance(statuses, "warehouse-2")
    assert cause is None if said is None else said in cause


def test_force_removes_a_warehouse_that_has_an_only_copy_and_leaves_its_folder(tmp_path):
    grid = LocalGrid(tmp_path)
    grid.scale({"warehouse": 2})
    only_copy = write_private(grid.folder / "warehouse-2" / "files" / "ab" / "abc", "data")
    with pytest.raises(ConflictError, match=r"warehouse-2 stays.*--force"):
        grid.scale({"warehouse": 1})
    assert grid.scale({"warehouse": 1}, force=True)["warehouse"] == 1
    assert only_copy.exists()


def test_tuning_is_kept_until_it_is_given_empty():
    options = Options().tuned({"A": "1", "B": "2"}).tuned({})
    assert options.tuned({"A": ""}).tuning == {"B": "2"}


def test_settings_of_a_newer_format_are_refused_and_kept(tmp_path):
    grid = LocalGrid(tmp_path)
    grid.folder.mkdir()
    grid.settings_file.write_text('{"format": 2}')
    with pytest.raises(FormatError, match=r"has format 2.*upgrade idlegrid"):
        grid.up()
    assert grid.settings_file.read_text() == '{"format": 2}'


def test_a_restart_takes_in_workers_only_by_name():
    named = {"epmd": "epmd", "rabbitmq": "rabbitmq", "api": "api", "api-2": "api", "local-1": "worker"}
    plan = [ProcessSpec(name=name, service=service, command=[]) for name, service in named.items()]
    assert restart_order(plan, []) == ["rabbitmq", "api", "api-2"]
    assert restart_order(plan, ["worker", "api", "api-2"]) == ["api", "api-2", "local-1"]
    with pytest.raises(InvalidError, match="'mongodb' is not one of: rabbitmq, api"):
        restart_order(plan, ["api", "mongodb"])
