import json
import re

import pytest

from idlegrid_local.services import SERVICES, TUNING
from idlegrid_model.timing import DRAIN
from idlegrid_model.units import parse_duration
from idlegrid_worker.owner.policy import PRESETS
from tests.infra.compose import ROOT, SERVER_FILES, compose_config, make_env

SCALABLE = [*SERVICES, "warehouse-2", "worker"]
RUN_ONCE = ["server-files", "database-users"]


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    return make_env(tmp_path_factory.mktemp("compose") / ".env")


@pytest.fixture(scope="module")
def services(env_file):
    done = compose_config(env_file)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def secrets_in(env_file):
    return dict(line.split("=") for line in env_file.read_text().splitlines())


def test_only_the_proxy_publishes_a_port_and_only_on_loopback(services):
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("proxy", "127.0.0.1")]


def test_nothing_stops_a_service_from_being_scaled(services):
    for name in SCALABLE:
        assert not services[name].keys() & {"container_name", "hostname", "ports"}
    assert [volume.get("source") for volume in services["worker"]["volumes"]] == [None]


def test_no_service_is_killed_while_it_drains(services):
    periods = {name: parse_duration(service["stop_grace_period"]) for name, service in services.items()}
    assert min(periods.values()) > 2 * DRAIN
    assert periods["worker"] > 2 * PRESETS["dedicated"].checkpoint_grace


def test_the_second_warehouse_runs_only_when_it_is_asked_for(services, env_file):
    usual = json.loads(compose_config(env_file, profile="none").stdout)["services"]
    assert services.keys() - usual.keys() == {"warehouse-2"}


def test_what_tunes_the_local_grid_can_be_set_in_the_env_file(tmp_path):
    (tmp_path / ".env").write_text("".join(f"{name}=tuned\n" for name in TUNING))
    services = json.loads(compose_config(make_env(tmp_path / ".env")).stdout)["services"].values()
    assert {name for each in services for name, value in each.get("environment", {}).items() if value == "tuned"} == {
        *TUNING
    }


def test_whatever_listens_has_a_health_check(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"worker", *RUN_ONCE}


def test_whatever_keeps_data_has_a_named_volume(services):
    for name in ("rabbitmq", "mongodb", "warehouse", "warehouse-2"):
        written = [volume for volume in services[name]["volumes"] if not volume.get("read_only")]
        assert [(volume["type"], volume["source"]) for volume in written] == [("volume", name)]


@pytest.mark.parametrize("name", [*SERVICES, "warehouse-2"])
def test_a_service_has_only_its_own_secrets_and_no_servers_key(services, env_file, name):
    service = SERVICES[name.removesuffix("-2")]
    suffix = service.name.upper().replace("-", "_")
    own = {"AMQP_URL": f"RABBITMQ_PASSWORD_{suffix}", "MONGO_URL": f"MONGODB_PASSWORD_{suffix}"}
    known = {key for key, secret in secrets_in(env_file).items() if secret in json.dumps(services[name])}
    assert known == {own.get(key, f"IDLEGRID_{key}") for key in service.secrets}
    mounted = {volume["source"]: volume for volume in services[name]["volumes"] if SERVER_FILES in volume["target"]}
    assert (mounted.keys(), mounted["authority"]["read_only"]) == ({"authority"}, True)


def test_each_server_finds_its_files_where_they_were_written(services):
    written = {volume["source"]: volume["target"] for volume in services["server-files"]["volumes"]}
    for name, wanted in {"rabbitmq": {"rabbitmq-files"}, "mongodb": {"mongodb-files", "authority"}}.items():
        mounted = {volume["source"]: volume["target"] for volume in services[name]["volumes"]}
        assert {source for source, _ in mounted.items() & written.items()} == wanted
        assert f"--{name} {name} " in services["server-files"]["command"][-1]


def test_workers_share_a_network_only_with_the_proxy_and_know_only_their_own_secret(services, env_file):
    worker = services["worker"]
    neighbours = {name for name, service in services.items() if service["networks"].keys() & worker["networks"]}
    assert neighbours == {"proxy", "worker"}
    known = [name for name, secret in secrets_in(env_file).items() if secret in json.dumps(worker)]
    assert known == ["IDLEGRID_JOIN_TOKEN"]


def test_no_secret_has_a_default(env_file, tmp_path):
    secrets = secrets_in(env_file)
    for lacking in secrets:
        (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in secrets.items() if k != lacking))
        done = compose_config(tmp_path / ".env")
        assert done.returncode != 0
        assert lacking in done.stderr
        assert "make .env" in done.stderr


def test_secrets_are_private_and_differ_every_time(env_file, tmp_path):
    values = [*secrets_in(env_file).values(), *secrets_in(make_env(tmp_path / ".env")).values()]
    assert len(set(values)) == len(values) == 26
    assert env_file.stat().st_mode & 0o777 == 0o600


def test_making_secrets_again_keeps_what_is_there(tmp_path):
    (tmp_path / ".env").write_text("MONGODB_PASSWORD=mine\nPROXY_PORT=9000")
    first = secrets_in(make_env(tmp_path / ".env"))
    assert (first["MONGODB_PASSWORD"], first["PROXY_PORT"], len(first)) == ("mine", "9000", 14)
    assert secrets_in(make_env(tmp_path / ".env")) == first


def test_the_image_runs_as_a_user_who_owns_its_volumes(services):
    last_stage = (ROOT / "infra" / "Dockerfile").read_text().rpartition("FROM ")[2]
    assert re.findall(r"^USER (\d+)$", last_stage, re.MULTILINE) == re.findall(r"--uid ([1-9]\d*)", last_stage) != []
    owned = " ".join(re.findall(r"install -d -o idlegrid -g idlegrid ([^\\\n]*)", last_stage)).split()
    assert {volume["target"] for name in SCALABLE + RUN_ONCE for volume in services[name].get("volumes", [])} == set(
        owned
    )


def test_the_image_copies_only_what_exists_and_is_not_ignored():
    lines = (ROOT / "infra" / "Dockerfile").read_text().splitlines()
    copied = {source for line in lines if re.match("COPY [^-]", line) for source in line.split()[1:-1]}
    assert copied == {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert all((ROOT / source).exists() for source in copied)
