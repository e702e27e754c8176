"""--encrypt on a real grid: where a secret gets to, and that all else works as without it."""

import base64
import hashlib
import re
import secrets
import subprocess
from pathlib import Path

import bson
import pytest

from idlegrid import Grid, GridError
from idlegrid._watching.logs import Bookmark, LogReader
from idlegrid_model.limits import MIB
from tests.idlegrid_worker.archives import tar_of
from tests.support.grid import IDLEGRID, new_name
from tests.support.rest import Rest
from tests.support.secrecy import files_with, has
from tests.support.waiting import wait_until

MANUAL = Path(__file__).parents[2] / "docs" / "encryption.md"


@pytest.fixture
def grid(module_grid):
    """All that it stores is searched, which takes too long on the one that other tests have filled."""
    return module_grid


@pytest.fixture
def secret():
    return secrets.token_hex(16).encode()


@pytest.fixture
def client(grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Grid(grid.url, grid.token) as client:
        yield client


def places_with(secret, grid, servers):
    """The grid's home has the warehouse's folder, the worker's, and every log."""
    places = {part for path in files_with(secret, grid.home) for part in path.split("/")[:-1]}
    for name in servers.mongo.list_database_names():
        if name.startswith(grid.backends.database):
            database = servers.mongo[name]
            documents = (
                each for collection in database.list_collection_names() for each in database[collection].find()
            )
            if any(has(bson.encode(document), secret) for document in documents):
                places.add("mongodb")
    return places


@pytest.mark.parametrize("encrypt", [True, False], ids=["encrypted", "control"])
def test_a_secret_is_stored_nowhere(grid, servers, tmp_path, secret, encrypt):
    (tmp_path / "data").write_bytes(secret + b"\n")
    (tmp_path / "packed.tar").write_bytes(tar_of({"inner": secret * 1000}, ""))
    done = grid.cli(
        *("run", *["--encrypt"] * encrypt, "-i", "data", "--unpack", "packed.tar", "--stdin", "data", "-o", "out"),
        *("--shell", "cat; cat inner >&2; cat data inner > out; sleep 0.3"),
        cwd=tmp_path,
        text=False,
    )
    assert done.stdout == secret + b"\n" and secret * 1000 in done.stderr
    assert (tmp_path / "out").read_bytes() == secret + b"\n" + secret * 1000
    if not encrypt:
        assert places_with(secret, grid, servers) >= {"warehouse", "cache", "mongodb"}
        return
    application = re.search(rb"application (\d+)", done.stderr)[1].decode()
    key = base64.b64decode(Rest(grid.url, grid.token).json("GET", f"/applications/{application}/key")["key"])
    for hidden in (secret, key, hashlib.sha256(secret + b"\n").hexdigest().encode()):
        assert places_with(hidden, grid, servers) == set()


def test_logs_are_followed_live_and_then_to_their_end(grid, servers, client, tmp_path, secret):
    Path("data").write_bytes(secret + b"\n")
    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    application = client.submit(shell=f"cat data; {wait}; seq 30000", inputs="data", encrypt=True)
    rest = "".join(f"{number}\n" for number in range(1, 30001)).encode()
    with subprocess.Popen([IDLEGRID, "attach", application.id], env=grid.env, stdout=subprocess.PIPE) as attached:
        try:
            assert attached.stdout.readline() == secret + b"\n"
            assert grid.cli("logs", f"{application.id}_0", text=False).stdout == secret + b"\n"
            plain = files_with(secret, grid.home)
            assert [Path(path).parts[-2:] for path in plain] == [("job", "data")]
        finally:
            Path("go").touch()
        assert attached.stdout.read() == rest
    assert [job.stdout() for job in application.jobs()] == [secret + b"\n" + rest]
    assert places_with(secret, grid, servers) == set()


def test_a_job_may_end_between_a_look_at_it_and_the_reading_of_its_live_log(client, tmp_path):
    application = client.submit(
        shell=f"echo one; until [ -e {tmp_path}/go ]; do sleep 0.02; done; seq 30000", encrypt=True
    )
    wait_until(lambda: next(application.jobs()).stdout())
    connection, mark = client._connection, Bookmark()

    def read(job):
        return b"".join(LogReader(connection, [job]).read(job, job.attempts[0], "stdout", mark))

    running = connection.job(f"{application.id}_0")
    assert read(running) == b"one\n"
    Path("go").touch()
    application.wait()
    assert (read(running) + read(connection.job(running.id))).split() == [b"%d" % n for n in range(1, 30001)]


def test_a_workflow_passes_files_through_sweeps_loops_and_sub_workflows(grid, servers, tmp_path, secret):
    files = {
        "in/a.txt": secret.decode(),
        "in/b.txt": "b",
        "tag-a": "A",
        "tag-b": "B",
        "end": ".",
        "inner.yaml": "encrypt: true\nsteps: {close: {shell: cat all end > final, inputs: end, outputs: final}}",
        "flow.yaml": """
parameters: {texts: {type: files}}
steps:
  tag: {each_file: "{texts}", shell: "cat {file} > {stem}.copy", outputs: "{stem}.copy"}
  own: {param: {x: [a, b]}, shell: "cat tag-{x}", inputs: "tag-{x}"}
  join: {needs: tag, shell: cat *.copy > all, outputs: all}
  grow:
    needs: join
    shell: printf + >> all; echo '{"n":{iteration}}' > result.json
    outputs: all
    until: n == 2
  wrap: {needs: grow, workflow: inner.yaml}
""",
    }
    (tmp_path / "in").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" * name.endswith("yaml") + text.replace("\n", "\r\n").encode())
    done = grid.cli("run", "flow.yaml", "--set", "texts=in/*.txt", cwd=tmp_path)
    assert done.stdout == "AB" and (tmp_path / "final").read_bytes() == secret + b"b++."
    assert places_with(secret, grid, servers) == set()


def test_fetch_knows_a_file_that_it_has_from_one_that_differs(client):
    Path("large").write_bytes(content := secrets.token_bytes(3 * MIB))
    shell = "cp large copy; touch empty; echo text > small"
    application = client.submit(shell=shell, inputs="large", outputs=["copy", "empty", "small"], encrypt=True).wait()
    assert [path.read_bytes() for path in application.fetch()] == [content, b"", b"text\n"]
    written = Path("copy").stat().st_ino
    Path("small").write_text("edit\n")
    [job] = application.jobs()
    with pytest.raises(GridError, match="differs") as conflict:
        job.fetch()
    assert conflict.value.paths == ["small"]
    job.fetch(overwrite=True)
    assert (Path("small").read_text(), Path("copy").stat().st_ino) == ("text\n", written)


def test_a_retry_encrypts_its_new_inputs(grid, servers, client, secret):
    Path("data").write_text("")
    application = client.submit(shell="test -s data; cat data", inputs="data", encrypt=True).wait()
    assert application.state == "failed"
    Path("data").write_bytes(secret)
    application.retry(inputs="data")
    assert [job.stdout() for job in application.wait().jobs()] == [secret]
    assert places_with(secret, grid, servers) == set()


def test_the_manuals_code_is_enough_for_rest_and_a_key_serves_only_its_owner(grid):
    exec(MANUAL.read_text().split("```python")[1].split("```")[0], manual := {})
    ada, bob = (Rest(grid.url, grid.token).as_new("user", new_name(name)) for name in ("ada", "bob"))
    assert ada.request("GET", f"/applications/{ada.submit(run=['true'])}/key").status == 404
    issued = ada.json("POST", "/keys")
    key, content = base64.b64decode(issued["key"]), secrets.token_bytes(2 * 65536)

    def run(user):
        step = {"run": ["cat", "data"], "inputs": [user.upload("data", manual["encrypt"](key, content))]}
        id = user.json("POST", "/applications", {"key_id": issued["id"], "steps": {"main": step}})["id"]
        return user.wait(id), user.jobs(id)[0]

    grid.start_worker("for-all")
    status, job = run(ada)
    assert (status["key_id"], job["encrypted"]) == (issued["id"], True)
    assert ada.json("GET", f"/applications/{status['id']}/key") == issued
    assert manual["decrypt"](key, ada.request("GET", f"/jobs/{job['id']}/logs").data) == (content, True)
    assert bob.request("GET", f"/applications/{status['id']}/key").status == 404
    assert "it was encrypted with another key" in run(bob)[1]["message"]


def test_a_hosted_application_is_refused_encryption(grid, client):
    workflow, name = {"steps": {"a": {"run": ["true"]}}}, new_name("tool")
    with pytest.raises(GridError, match="not for a hosted application"):
        client.add_hosted(name, {**workflow, "encrypt": True})
    client.add_hosted(name, workflow)
    refused = grid.cli("submit", "--encrypt", "--hosted", name, check=False)
    assert refused.returncode == 2 and "not for a hosted application" in refused.stderr


def test_two_machines_agree_on_an_encrypted_result_and_whoever_it_is_shared_with_can_read_it(grid, client, secret):
    grid.start_worker("second")
    Path("data").write_bytes(secret)
    shell = "cat data; sleep 0.0$((RANDOM % 10)); seq 2000; cp data out"
    application = client.submit(shell=shell, inputs="data", outputs="out", quorum=2, encrypt=True).wait(timeout=60)
    [job] = application.jobs()
    assert (job.state, len(job.attempts)) == ("succeeded", 2)
    token = client.create_token("user", user=(reader := new_name("reader"))).token
    client.share(application.id, users=[reader])
    with Grid(grid.url, token) as theirs:
        shared = theirs.job(job.id)
        assert shared.stdout().startswith(secret + b"1\n2\n") and shared.fetch()[0].read_bytes() == secret
