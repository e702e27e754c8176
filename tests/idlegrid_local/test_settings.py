"""Options that are wrong are refused before anything starts."""

import contextlib
import socket

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from idlegrid_local import settings
from idlegrid_local.grid import LocalGrid
from idlegrid_local.home import read_access
from idlegrid_local.plan import Plan
from idlegrid_local.readiness import absent_worker
from idlegrid_local.settings import Options
from idlegrid_model.errors import InvalidError, UnavailableError


def plan_for(folder, **options):
    fresh = replace(settings.load(folder / "settings.json"), options=Options(**options))
    return Plan(folder, replace(fresh, ports={name: n for n, name in enumerate(Plan(folder, fresh).hosts(), 1)}))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"workers": -1}, "--workers"),
        ({"workers": 10**6}, "--workers"),
        ({"cpus": 0}, "--cpus"),
        *(({"listen": address}, "--listen") for address in ("", "8080", "0.0.0.0:8080", "localhost:80", "1.2.3")),
        *(({"listen": "0.0.0.0", "advertise": host}, "--advertise") for host in ("https://a", "a:1", "1.2.3", "é")),
        ({"advertise": "grid.example"}, "with --listen"),
        ({"listen": "0.0.0.0", "tls_key": "key.pem"}, "--tls-key goes with --tls-cert"),
        ({"listen": "0.0.0.0", "tls_cert": "missing.pem"}, "cannot read --tls-cert"),
        ({"listen": "0.0.0.0", "tls_cert": __file__}, "must be PEM"),
        ({"listen": "0.0.0.0", "tls_cert": __file__, "plain_http": True}, "exclude each other"),
        ({"amqp_url": "localhost:5672"}, "--amqp-url"),
        ({"amqp_url": "amqp://user:hunter2/x@localhost/"}, "--amqp-url"),
        ({"amqp_url": "mongodb://user:hunter2@localhost/"}, "--amqp-url"),
        ({"mongo_url": "mongodb://user:hunter2@localhost:port/"}, "--mongo-url"),
        ({"mongo_url": "mongodb://"}, "--mongo-url"),
        ({"management_url": "http://localhost:15672"}, "--management-url goes with --amqp-url"),
        ({"amqp_url": "amqp://localhost/", "management_url": "localhost:15672"}, "--management-url"),
        ({"amqp_url": "amqp://localhost/", "management_url": "http://user:hunter2@localhost"}, "--management-url"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_starts(tmp_path, options, named):
    with pytest.raises(InvalidError, match=named) as refusal:
        LocalGrid(tmp_path).up(**options)
    assert "hunter2" not in str(refusal.value)
    assert LocalGrid(tmp_path).processes() == []
    assert read_access(tmp_path) is None


@given(st.sampled_from(["amqp://", "mongodb://", ""]), st.text("a1:@/[],%.?# é"))
def test_any_url_is_accepted_or_refused_but_never_a_crash(scheme, rest):
    for option in ("amqp_url", "mongo_url"):
        with contextlib.suppress(InvalidError):
            settings.check(Options(**{option: scheme + rest}))
            assert scheme + rest == "" or scheme[:4] == option[:4]


def test_a_server_that_is_not_there_is_reported_and_not_remembered(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=f"nothing answers at {address}.*--amqp-url"):
            LocalGrid(tmp_path).up(amqp_url=f"amqp://{address}/")
    assert LocalGrid(tmp_path).plan().settings.options == Options()


def test_damaged_settings_are_not_replaced(tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "local" / "settings.json").write_text('{"secrets": ')
    with pytest.raises(InvalidError, match=r"settings\.json is damaged"):
        LocalGrid(tmp_path).up()
    assert (tmp_path / "local" / "settings.json").read_text() == '{"secrets": '


def test_an_older_file_gains_the_secrets_that_it_lacks_and_every_reader_agrees(tmp_path):
    paths = [tmp_path / "one.json", tmp_path / "other.json"]
    for path in paths:
        older = msgspec.to_builtins(settings.load(path))
        del older["secrets"]["master_key"]
        path.write_bytes(msgspec.json.encode(older))
    one, again, other = map(settings.load, [paths[0], *paths])
    assert one == again
    assert len(one.secrets.master_key) == len(one.secrets.signing_key)
    assert one.secrets.master_key != other.secrets.master_key
    assert not settings.is_saved(paths[0], one)
    settings.save(paths[0], one)
    assert settings.is_saved(paths[0], settings.load(paths[0]))


def test_a_home_that_is_not_a_folder_is_named(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(UnavailableError, match="IDLEGRID_HOME"):
        LocalGrid(tmp_path / "home").up()


def test_down_in_a_new_home_does_nothing(tmp_path):
    LocalGrid(tmp_path).down()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("listen", "reached_at"), [("0.0.0.0", "127.0.0.1"), ("::", "[::1]")])
def test_listen_opens_only_what_clients_and_workers_use(tmp_path, listen, reached_at):
    plan = plan_for(tmp_path, listen=listen)
    assert {name for name, host in plan.hosts().items() if host != "127.0.0.1"} == {
        "api-shared",
        "worker-gateway-shared",
        "warehouse-public",
    }
    assert plan.access().url.startswith(f"https://{reached_at}:")


def test_a_database_named_in_the_url_is_the_prefix_and_otherwise_each_home_has_its_own(tmp_path):
    assert plan_for(tmp_path, mongo_url="mongodb://a,b/lab?w=1").settings.database_prefix() == "lab"
    assert len({plan_for(tmp_path, mongo_url="mongodb://a/admin").settings.database_prefix() for _ in range(2)}) == 2


@pytest.mark.parametrize(("state", "cpus", "absent"), [("busy", 2, False), ("offline", 2, True), ("idle", 1, True)])
def test_a_worker_counts_once_it_is_listed_as_planned(state, cpus, absent):
    assert bool(absent_worker([{"name": "local-1", "state": state, "cpus": cpus}], ["local-1"], cpus=2)) == absent


def test_only_the_first_worker_offers_the_gpus(tmp_path):
    plan = plan_for(tmp_path, workers=3)
    assert ["--gpus" in plan._worker(name).command for name in plan.workers()] == [False, True, True]
