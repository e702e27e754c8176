"""The second promise: what each release has stored opens whole, and its unfinished work finishes."""

from contextlib import ExitStack, contextmanager

import pytest

from idlegrid import Grid, dry_run
from idlegrid_model import VERSION
from tests.compatibility.data_set import ANYWHERE, RELEASES, SPARE, DataSet, contents_of, differences
from tests.compatibility.snapshots import PROMISED
from tests.support.grid import RunningGrid
from tests.support.rest import Rest

_PATIENCE = 240
_LAST_WORDS = {
    "checkpoint": b"resumed with saved\n",
    "pipeline": b"2\n",
    "quorum": b"agreed\n",
    "uncached": b"later\n",
    "queued": b"3\n",
    "unfinished dag": b"",
    "held": b"",
}


@pytest.fixture
def data(request, tmp_path_factory, monkeypatch):
    data = DataSet(request.param, tmp_path_factory.mktemp("stored"))
    monkeypatch.setenv("IDLEGRID_HOME", str(data.client))
    for name in ("IDLEGRID_URL", "IDLEGRID_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    return data


@contextmanager
def _opened_home(data, servers, *, only_the_log):
    with servers.backends() as backends, RunningGrid(data.home, backends) as grid:
        data.load_databases(servers.mongo, backends.database, only_the_log=only_the_log)
        data.free_the_ports()
        grid.local.up(**{name: getattr(backends, name) for name in ("amqp_url", "mongo_url", "management_url")})
        yield grid


def _check(data, grid, *, attempts_of_the_last):
    data.move_the_client(grid.url)
    with ExitStack() as stack:
        admin, ada = stack.enter_context(Grid(grid.url, grid.token)), stack.enter_context(Grid())
        admin.admin.migrate(timeout=_PATIENCE)
        _check_shows_the_same(data, grid, ada)
        _check_finishes(data, grid, ada)
        last = admin.application(data.ids["unacknowledged"]).wait(_PATIENCE)
        assert next(last.jobs()).stdout() == f"attempt {attempts_of_the_last}\n".encode()


def _check_shows_the_same(data, grid, ada):
    rest = Rest(grid.url, grid.token)
    now = {path: rest.json("GET", path) for path in data.answers}
    # One with no settings is listed only while they have jobs or recent usage.
    now["/users"] = [user for user in now["/users"] if user["name"] != "admin"]
    found = [line for path, then in data.answers.items() for line in differences(then, now[path], path)]
    assert not found, "\n".join(found)
    assert ada.info().user == "ada"
    assert {id: contents_of(ada.application(id), data.folder / "fetched") for id in data.contents} == data.contents
    assert ada.application(data.ids["signed"]).verify().problems == []
    assert [worker.state for worker in ada.workers(name="local-1")] in (["idle"], ["busy"])
    assert dry_run(data.study / "workflow.yaml")


def _check_finishes(data, grid, ada):
    grid.start_worker("spare", *SPARE)
    applications = {name: ada.application(id) for name, id in data.ids.items() if name != "unacknowledged"}
    applications["held"].release()
    again = ada.submit(["echo", "once"], cache=True, requirements=ANYWHERE)
    for name, last_words in _LAST_WORDS.items():
        assert applications[name].wait(_PATIENCE).state == "succeeded", name
        assert [*applications[name].jobs()][-1].stdout().endswith(last_words), name
    assert (job := next(again.wait(_PATIENCE).jobs())).reused_from, job.ran_because
    assert int(again.id) not in map(int, data.ids.values())
    assert applications["queued"].verify().problems == []
    # The receipts lead back to the folders.
    applications["unfinished dag"].fetch()
    assert (data.study / "late.txt").read_text() == "late\n"
    assert applications["mount"].serve_mounts() == [data.study / "mounted"]


def test_every_release_has_both_its_snapshot_and_its_data():
    assert sorted(path.name for path in PROMISED.glob("[0-9]*")) == RELEASES
    assert VERSION in RELEASES or "dev" in VERSION


@pytest.mark.parametrize(
    ("data", "only_the_log"),
    [
        pytest.param(release, only_the_log, marks=[pytest.mark.slow] * (only_the_log or release != RELEASES[0]))
        for release in RELEASES
        for only_the_log in (False, True)
    ],
    indirect=["data"],
)
def test_a_grid_that_was_killed_goes_on_with_its_worker_s_result(data, servers, only_the_log):
    with _opened_home(data, servers, only_the_log=only_the_log) as grid:
        _check(data, grid, attempts_of_the_last=1)


@pytest.mark.slow
@pytest.mark.parametrize("data", RELEASES, indirect=True)
def test_a_backup_is_restored_and_what_was_running_runs_again(data):
    with RunningGrid(data.folder / "restored") as grid:
        grid.cli("restore", data.backup, cwd=data.folder)
        grid.cli("up")
        # A backup has nothing of the workers, so this one enrols anew.
        del data.answers["/machines?name=local-1"]
        _check(data, grid, attempts_of_the_last=2)
