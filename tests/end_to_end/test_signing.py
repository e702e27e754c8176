"""--sign and verify on a real grid, with its database and its warehouse tampered with."""

import secrets
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography import x509

from idlegrid import Grid, InvalidError
from tests.idlegrid_worker.owner.stand_ins import need
from tests.support.campus import make_campus, openssl
from tests.support.grid import running_grid
from tests.support.tampering import change_database
from tests.support.waiting import wait_until

WORKFLOW = {
    "steps": {
        "split": {"shell": "split -l 1 lines part-", "inputs": "lines", "outputs": "part-*"},
        "shout": {
            "needs": "split",
            "each_file": "part-*",
            "shell": "upper < {file} > {file}.up",
            "module": "upper",
            "outputs": "{file}.up",
        },
        "join": {"needs": "shout", "shell": "cat *.up > all; seq 5000", "outputs": "all"},
        "grow": {"needs": "join", "shell": "echo {iteration} >> all", "outputs": "all", "until": "iteration == 2"},
    }
}


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    need("openssl")
    return make_campus(tmp_path_factory.mktemp("campus"), "admin")


@pytest.fixture(scope="module")
def grid(servers, tmp_path_factory, campus):
    env = {"IDLEGRID_SIGNING_AUTHORITIES": (campus / "root.pem").read_text()}
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=1, cpus=2, env=env) as running:
        yield running


@pytest.fixture
def client(grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Grid(grid.url, grid.token) as client:
        yield client


def change_warehouse(grid, data):
    (path,) = (grid.local.plan().folder / "warehouse").rglob(f"*{sha256(data).hexdigest()[4:]}")
    path.chmod(0o600)
    path.write_bytes(data[::-1])


@pytest.mark.parametrize("encrypt", [False, True])
def test_one_signature_covers_a_workflow_from_its_inputs_to_the_fetched_bytes(grid, client, tmp_path, encrypt):
    Path("lines").write_text("a\nb\n")
    Path("upper").write_text("#!/bin/sh\ntr a-z A-Z\n")
    Path("upper").chmod(0o755)
    client.add_module("upper", "upper")
    application = client.submit_workflow(WORKFLOW, sign=True, encrypt=encrypt).wait(60)
    assert application.fetch()[0].read_text() == "A\nB\n1\n2\n"
    found = application.verify()
    assert (found.ok, found.signer, found.jobs, found.workers, found.fetched_files) == (
        True,
        "admin",
        6,
        ["local-1"],
        1,
    )
    assert grid.cli("verify", application.id, cwd=tmp_path).stdout.endswith("verified\n")

    Path("all").write_text("A\nB\n1\n3\n")
    done = grid.cli("verify", application.id, cwd=tmp_path, check=False)
    assert done.returncode == 1 and "all: it is not the file that the job made" in done.stdout
    assert [each.message for each in application.verify(grid.home).problems] == ["it is not there; fetch it"]


def test_up_refuses_bad_authorities_before_it_restarts_anything(grid, campus, monkeypatch):
    before = grid.pids()
    monkeypatch.setitem(grid.env, "IDLEGRID_SIGNING_AUTHORITIES", str(campus / "root.key"))
    assert "no X.509 certificate" in grid.cli("up", check=False).stderr
    assert grid.pids() == before


def test_a_certificate_without_extensions_is_refused_for_that(client, campus, tmp_path, monkeypatch):
    openssl(tmp_path, "req", "-new", "-key", campus / "admin.key", "-subj", "/CN=admin", "-out", "request")
    openssl(
        tmp_path,
        "x509",
        "-req",
        "-in",
        "request",
        "-CA",
        campus / "root.pem",
        "-CAkey",
        campus / "root.key",
        "-out",
        "own",
    )
    monkeypatch.setenv("IDLEGRID_CERTIFICATE", "own")
    monkeypatch.setenv("IDLEGRID_CERTIFICATE_KEY", str(campus / "admin.key"))
    if x509.load_pem_x509_certificate(Path("own").read_bytes()).version is x509.Version.v1:
        with pytest.raises(InvalidError, match="version 1"):
            client.submit(["true"], sign=True)
    else:
        assert client.submit(["true"], sign=True).wait(60).verify()


def test_an_unsigned_application_does_not_verify(grid):
    done = grid.cli("verify", grid.json("run", "--", "true")["id"], check=False)
    assert done.returncode == 1 and "it is not signed" in done.stdout


def test_changed_arguments_in_the_database_stop_a_job_and_a_changed_result_fails_verify(
    grid, servers, client, tmp_path
):
    honest, evil, said, unsaid = (secrets.token_hex(8) for _ in range(4))
    given = _given(f'{{"a": "{said}"}}')
    ended = client.submit(shell="cat given > result.json", inputs=given, array="1-2", sign=True).wait(60)
    assert ended.verify().ok
    waiting = client.submit(["touch", f"{tmp_path}/{honest}"], requirements='Name == "late"', sign=True)
    change_database(grid, servers, honest.encode(), evil.encode())
    grid.start_worker("late")
    (job,) = waiting.wait(90).jobs()
    assert (job.state, job.reason, job.attempts) == ("failed", "bad-signature", [])
    assert "not the one that was signed" in job.message and not (tmp_path / evil).exists()

    change_database(grid, servers, said.encode(), unsaid.encode())
    wait_until(lambda: grid.cli("status", waiting.id, check=False).returncode == 0, 90)
    assert "is not the one that" in ended.verify().problems[0].message


def _given(text):
    Path("given").write_text(text)
    return "given"


def test_changing_an_input_in_the_warehouse_stops_its_job_and_changing_an_output_fails_verify(grid, client):
    text = secrets.token_hex(16)
    waiting = client.submit(["cat", "given"], inputs=_given(text), requirements='Name == "later"', sign=True)
    change_warehouse(grid, text.encode())
    grid.start_worker("later")
    (job,) = waiting.wait(90).jobs()
    assert (job.state, job.reason, job.exit_code) == ("failed", "input-missing", None)
    assert "'given' has been changed or damaged in the warehouse" in job.message

    ended = client.submit(shell=f"echo out {text} > out", outputs="out", sign=True).wait(60)
    change_warehouse(grid, f"out {text}\n".encode())
    (problem,) = ended.verify().problems
    assert problem.subject == f"{ended.id}_0" and "'out' has been changed or damaged" in problem.message


def test_a_worker_that_names_an_authority_is_matched_only_with_its_signers(grid, client, campus, tmp_path, monkeypatch):
    (tmp_path / "policy.yaml").write_text(f"base: dedicated\nsigned_by: {campus}/root.pem\n")
    grid.start_worker("strict", "--policy", tmp_path / "policy.yaml")
    wait_until(lambda: "strict" in [each.name for each in client.workers()])
    others = [client.submit(["true"], requirements='Name == "strict"', sign=sign) for sign in (False, True)]
    for each in others:
        wait_until(lambda each=each: "takes only jobs that are signed" in each.why().message)

    monkeypatch.setenv("IDLEGRID_CERTIFICATE", str(campus / "admin.p12"))
    with pytest.raises(InvalidError, match="IDLEGRID_CERTIFICATE_PASSWORD"):
        client.submit(["true"], sign=True)
    monkeypatch.setenv("IDLEGRID_CERTIFICATE_PASSWORD", "open sesame")
    grid.env |= {
        "IDLEGRID_CERTIFICATE": str(campus / "admin.pem"),
        "IDLEGRID_CERTIFICATE_KEY": str(campus / "admin.key"),
    }
    try:
        done = grid.cli("run", "--sign", "--requirements", 'Name == "strict"', "--", "echo", "ran")
    finally:
        del grid.env["IDLEGRID_CERTIFICATE"], grid.env["IDLEGRID_CERTIFICATE_KEY"]
    assert done.stdout == "ran\n" and "warning" not in done.stderr
    application = client.submit(["true"], requirements='Name == "strict"', sign=True).wait(60)
    assert application.verify(authority=campus / "root.pem").authority == "CN=people,O=Campus"
    assert "no valid authority" in others[1].verify(authority=campus / "root.pem").problems[0].message
    assert not others[1].verify() and "may yet run" in others[1].verify().problems[0].message
    assert [each.counts for each in others] == [{"queued": 1}] * 2
    assert grid.cli("signers").stdout.count("BEGIN CERTIFICATE") == 2

    monkeypatch.setenv(
        "IDLEGRID_CERTIFICATE", str(make_campus(tmp_path / "elsewhere", "admin", "ed25519") / "admin.p12")
    )
    with pytest.raises(InvalidError, match="no valid authority"):
        client.submit(["true"], sign=True)
