import subprocess

import pytest
from click.testing import CliRunner

from idlegrid_worker.cli import worker
from idlegrid_worker.cli.options import Options
from idlegrid_worker.cli.plan import check
from idlegrid_worker.folder import MARKER, default_folder
from tests.idlegrid_worker.scripted_grid import CONSENT, WORKER

JOIN = ("--join", "secret", "--url", "http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((*JOIN, "--policy", "desktp"), "did you mean 'desktop'"),
        ((*JOIN, "--sandbox", "off"), "'auto', 'strict', 'none'"),
        (CONSENT, "IDLEGRID_JOIN_TOKEN"),
        ((*CONSENT, "--join", "secret"), "give --url"),
        ((*CONSENT, "--join", "secret.aA"), "looks incomplete"),
        ((*CONSENT, "--join", "two words"), "not an idlegrid token"),
        ((*CONSENT, "--join", __file__), "write --join-file"),
        ((*CONSENT, "--join-file", "/no/such/file"), "cannot read"),
        ((*CONSENT, "--join-file", "/dev/null"), "is empty"),
        ((*CONSENT, *JOIN, "--join-file", "/dev/null"), "not both"),
        ((*CONSENT, *JOIN, "--url", "grid.invalid"), "not a grid's address"),
        ((*CONSENT, *JOIN, "--url", "http://grid.invalid:port"), "not a grid's address"),
        ((*CONSENT, *JOIN, "--url", "http://grid.invalid"), "accept that with --plain-http"),
        ((*CONSENT, *JOIN, "--url", "https://grid.invalid", "--tls-ca", __file__), "no PEM certificate"),
        ((*CONSENT, "--join", "secret.aHR0cHM6Ly9ncmlkLmludmFsaWQ.AxDh"), "copied whole"),
        ((*CONSENT, *JOIN, "--memory", "512"), "not a size"),
        ((*CONSENT, *JOIN, "--cache-size", "0M"), "more than zero"),
        ((*CONSENT, *JOIN, "--cpus", "0"), "--cpus"),
        ((*CONSENT, *JOIN, "--name", " "), "--name"),
        ((*CONSENT, *JOIN, "--share", "/no/such/folder"), "does not exist"),
        ((*CONSENT, *JOIN, "--group", "Lab 2"), "not a group's name"),
        ((*CONSENT, *JOIN, "--disk", "0G"), "more than zero"),
        ((*CONSENT, *JOIN, "--gpus", "64"), "--gpus 64 is more than the"),
        ((*CONSENT, *JOIN, "--attr", "Site"), "is not NAME=EXPR"),
        ((*CONSENT, *JOIN, "--attr", "Rank=1", "--attr", "Rank=2"), "given twice"),
        ((*CONSENT, *JOIN, "--attr", "Rank=1 + * 2"), "\n  1 + * 2\n      ^"),
        ((*CONSENT, *JOIN, "--attr", "Site=the lab"), """'Site="the lab"'"""),
        ((*CONSENT, *JOIN, "--attr", 'Site="\udcff"'), "not valid UTF-8"),
        ((*CONSENT, *JOIN, "--attr", "memory=4096"), "--memory"),
        ((*CONSENT, *JOIN, "--attr", 'owner="physics"'), "an attribute of every job"),
    ],
)
def test_bad_usage_is_explained(options, words):
    result = CliRunner().invoke(worker, ["start", *options], env={"IDLEGRID_JOIN_TOKEN": None})
    assert result.exit_code == 2 and words in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [("slots", "thesis", "not a worker's"), (MARKER, '{"format": 2}', "has format 2"), (MARKER, "{", "is damaged")],
)
def test_a_folder_that_is_not_the_worker_s_own_is_left_alone(tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    done = subprocess.run([*WORKER, "start", *CONSENT, *JOIN, "--dir", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2 and words in done.stderr and "idlegrid worker start" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "token").write_bytes("secret\r\n".encode(encoding))
    assert str(check(Options(join_file=tmp_path / "token", url="http://127.0.0.1:1", gpus=0)).token) == "secret"


async def test_a_folder_serves_one_worker_at_a_time(working):
    first = working.worker
    working.launch()
    assert await working.exit_status() == 2
    assert "give this one another --dir" in working.log and first.poll() is None


@pytest.mark.parametrize("name", ["pc", "..", "../up", "/root"])
def test_the_default_folder_stays_in_the_home(tmp_path, monkeypatch, name):
    monkeypatch.setenv("IDLEGRID_HOME", str(tmp_path))
    assert default_folder(name).resolve().parent == tmp_path / "workers"
