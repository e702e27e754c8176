"""A grid that other machines reach: whom they believe, and what strangers see."""

import json
import os
import ssl
import subprocess
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
import urllib3

from idlegrid import Grid, GridError
from idlegrid_local import certificates
from idlegrid_model.tokens import parse_token
from idlegrid_security import tls
from tests.end_to_end import test_behind_a_firewall as firewall
from tests.end_to_end.test_behind_a_firewall import machine  # noqa: F401
from tests.support.grid import IDLEGRID, RunningGrid, running_grid
from tests.support.tls import certificate_file, listening_server, shown_by, tunnelling_proxy

FRONTS = ("api-shared", "worker-gateway-shared", "warehouse-public")
NAME = "grid.invalid"


@pytest.fixture(scope="module")
def exposed(servers, tmp_path_factory):
    """Its tokens give a name that only a proxy knows."""
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0, listen="0.0.0.0", advertise=NAME) as grid:
        yield grid


def new_token(grid, role):
    return grid.json("token", "create", "--role", role)["token"]


def copy_through(grid, folder, prefix=()):
    """Runs a job with an input, an output and a long log."""
    (folder / "in").write_bytes(content := os.urandom(1_500_000))
    command = [*prefix, IDLEGRID, "run", "--overwrite", "-i", "in", "-o", "out", "--shell", "tee out < in"]
    assert subprocess.run(command, cwd=folder, env=grid.env, stdout=subprocess.PIPE, check=True).stdout == content
    assert (folder / "out").read_bytes() == content


@firewall.pytestmark
def test_another_machine_joins_with_one_command_and_refuses_a_wrong_certificate(machine, make_grid, tmp_path):  # noqa: F811
    inside, _, our_address = machine
    grid = make_grid(workers=0, listen=our_address)
    token, other = new_token(grid, "worker"), RunningGrid(tmp_path / "other")
    pasted = [*inside, IDLEGRID, "worker", "start", "--join", token, "--policy", "dedicated", "--sandbox", "none"]
    assert parse_token(token).url.startswith(f"https://{our_address}:")

    with listening_server(certificate_file(tmp_path / "wrong.pem", our_address), host=our_address) as impostor:
        misled = [*pasted, "--url", impostor.url]
        done = subprocess.run(misled, env=other.env, capture_output=True, text=True, timeout=60)
        assert "not from the authority that the token pins" in done.stderr
        assert (done.returncode, impostor.heard) == (3, [])

    worker = subprocess.Popen(pasted, env=other.env)
    try:
        subprocess.run([*inside, IDLEGRID, "login", new_token(grid, "user")], env=other.env, check=True)
        copy_through(other, tmp_path, inside)
    finally:
        worker.kill()
        worker.wait()


def test_a_worker_and_a_client_tunnel_through_a_proxy(exposed, tmp_path):
    user = RunningGrid(tmp_path)
    with tunnelling_proxy() as workers, tunnelling_proxy() as clients:
        variables = ("env", "no_proxy=", f"https_proxy=http://ada:pw@127.0.0.1:{workers.server_port}")
        token = new_token(exposed, "worker")
        exposed.start_worker("far", "--join", token, "--url", parse_token(token).url, prefix=variables)
        user.env = {name: value for name, value in user.env.items() if not name.lower().endswith("_proxy")}
        user.env["HTTPS_PROXY"] = f"ada:pw@127.0.0.1:{clients.server_port}"
        user.env["IDLEGRID_TOKEN"] = new_token(exposed, "user")
        copy_through(user, tmp_path)
    api, gateway, warehouse = (
        (f"{NAME}:{exposed.local.plan().settings.ports[name]}", "Basic YWRhOnB3") for name in FRONTS
    )
    assert (set(workers.heard), set(clients.heard)) == ({gateway, warehouse}, {api, warehouse})


def test_a_pin_holds_at_any_address_and_for_no_other_server(exposed, tmp_path):
    token, port = new_token(exposed, "user"), urlsplit(exposed.url).port
    with Grid(f"https://127.0.0.9:{port}", token) as client:
        assert client.info().url == f"https://127.0.0.9:{port}"

    # Not even for one whose authority is trusted otherwise.
    wrong = certificate_file(tmp_path / "wrong.pem", "127.0.0.1")
    with listening_server(wrong) as impostor:
        with pytest.raises(GridError, match="token pins"), Grid(impostor.url, token, tls_ca=wrong) as client:
            client.info()
        done = RunningGrid(tmp_path).cli("login", impostor.url, "--token", token, check=False)
        assert (done.returncode, "nothing was sent" in done.stderr, impostor.heard) == (3, True, [])

    with pytest.raises(GridError, match="whole token"), Grid(exposed.url, parse_token(token).secret) as client:
        client.info()


def test_the_exported_authority_serves_ordinary_clients_who_find_no_metrics(exposed):
    trusting = ssl.create_default_context(cadata=exposed.cli("tls-authority").stdout)
    trusting.verify_flags |= ssl.VERIFY_X509_STRICT
    with urllib3.PoolManager(ssl_context=trusting, retries=False) as pool:
        for url in map(exposed.url_of, FRONTS):
            assert [pool.request("GET", url + path).status for path in ("/healthz", "/metrics")] == [200, 404]
            with pytest.raises(urllib3.exceptions.ProtocolError):
                pool.request("GET", url.replace("https:", "http:") + "/healthz")
    assert [exposed.metric(name, "idlegrid_build_info") for name in ("api", "worker-gateway", "warehouse")] == [1] * 3


def test_a_renewed_certificate_is_shown_without_a_restart(exposed):
    plan, pids = exposed.local.plan(), exposed.pids()
    ports = [plan.settings.ports[name] for name in FRONTS]
    before = set(map(shown_by, ports))
    certificates.server_file(plan.folder).unlink()
    assert set(map(shown_by, ports)) == before
    certificates.renew(plan.folder, plan.settings)
    after = set(map(shown_by, ports))
    assert len(after) == 1
    assert after != before
    assert exposed.json("info")["url"] == exposed.url
    assert exposed.pids() == pids


@pytest.mark.slow
def test_a_grid_goes_from_its_own_authority_to_a_brought_certificate_to_plain_http_and_back(make_grid, tmp_path):
    grid, other = make_grid(listen="0.0.0.0"), RunningGrid(tmp_path)
    pinned = new_token(grid, "user")
    assert urlsplit(parse_token(pinned).url).hostname != "127.0.0.1"

    authority = tls.make_authority(datetime.now(UTC))
    for name, text in zip(
        ("cert", "key", "ca"), (*tls.issue(authority, ["localhost"], datetime.now(UTC)), authority[0]), strict=True
    ):
        (tmp_path / name).write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    url = json.loads(grid.cli("up", "--tls-cert", "cert", "--tls-key", "key", "--json", cwd=tmp_path).stdout)["url"]
    assert url.startswith("https://localhost:")
    copy_through(grid, tmp_path)
    token = new_token(grid, "user")
    assert "--tls-ca" in other.cli("login", url, "--token", token, check=False).stderr
    other.cli("login", url, "--token", token, "--tls-ca", "ca")
    assert other.json("info", cwd=grid.home)["url"] == url

    assert "plain HTTP" in grid.cli("up", "--tls-cert", "", "--plain-http").stderr
    copy_through(grid, tmp_path)
    assert {urllib3.request("GET", f"{grid.url_of(name)}/metrics").status for name in FRONTS} == {404}

    grid.cli("up", "--listen", "0.0.0.0")
    other.cli("login", grid.url, "--token", pinned)
