"""`idlegrid backup` and `idlegrid restore`."""

import json
import random

import pytest

from idlegrid_local import backups, manifest
from idlegrid_local.files import write_private
from idlegrid_local.grid import LocalGrid
from idlegrid_model.errors import ConflictError, FormatError, InvalidError
from tests.support.grid import RunningGrid
from tests.support.ledger import Ledger
from tests.support.load import Load
from tests.support.rest import Rest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    with manifest.writing(tmp_path / "backup"):
        (tmp_path / "backup" / "coordinator").mkdir()
        (tmp_path / "backup" / "coordinator" / "log").write_text("entries")
    return tmp_path / "backup"


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("coordinator/log", "entriez", "coordinator/log has changed"),
        ("coordinator/log", None, "coordinator/log is missing"),
        ("coordinator/more", "", "coordinator/more is not in its manifest"),
        ("manifest.json", None, "is not a backup"),
        ("manifest.json", '{"format": 1, "fi', "manifest.json is damaged"),
        ("INCOMPLETE", "", "is incomplete"),
        ("coordinator/log", "entries", "Restore it with --service"),
    ],
)
def test_a_backup_is_checked_before_anything_is_made(folder, tmp_path, path, content, said):
    (folder / path).unlink() if content is None else (folder / path).write_text(content)
    with pytest.raises(InvalidError, match=said):
        backups.restore(LocalGrid(tmp_path / "home"), folder)
    assert not (tmp_path / "home").exists()


def test_a_backup_of_a_newer_format_is_refused(folder):
    (folder / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(FormatError, match="upgrade idlegrid"):
        manifest.verify(folder)


def test_a_backup_lacks_only_what_no_warehouses_part_has(tmp_path):
    write_private(tmp_path / "warehouses" / "a" / "omitted.txt", "aa11\nbb22\ncc33\n")
    write_private(tmp_path / "warehouses" / "b" / "omitted.txt", "cc33\n")
    write_private(tmp_path / "warehouses" / "b" / "files" / "bb" / "bb22", "data")
    assert backups.lacking(tmp_path) == ["aa11", "cc33"]


def test_a_backup_overwrites_nothing(folder):
    before = contents(folder)
    for taken in (folder, folder / "manifest.json"):
        with pytest.raises(ConflictError, match="overwrites nothing"), manifest.writing(taken):
            pass
    assert contents(folder) == before


def test_a_backup_is_incomplete_until_its_end_and_one_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), manifest.writing(tmp_path / "backup"):
        with pytest.raises(InvalidError, match="is incomplete"):
            manifest.verify(tmp_path / "backup")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_home_with_no_grid_has_no_backup_and_one_with_a_grid_takes_no_restore(folder, tmp_path):
    grid = LocalGrid(tmp_path / "home")
    with pytest.raises(InvalidError, match="has no grid"):
        backups.back_up(grid, tmp_path / "new")
    grid.scale({"api": 2})
    before = contents(grid.home)
    with pytest.raises(ConflictError, match="holds a grid"):
        backups.restore(grid, folder)
    assert contents(grid.home) == before


def test_a_home_whose_restore_was_killed_does_not_come_up(tmp_path):
    grid = LocalGrid(tmp_path)
    grid.folder.mkdir()
    grid.restoring_file.touch()
    with pytest.raises(InvalidError, match="`idlegrid restore` again"):
        grid.up()


@pytest.mark.slow
def test_a_backup_made_under_load_gives_a_new_home_all_that_the_grid_had(make_grid, servers, tmp_path):
    old, ledger, first, second = make_grid(scale={"warehouse": 2}), Ledger(tmp_path), tmp_path / "1st", tmp_path / "2nd"
    (old.home / "greet").write_text("#!/bin/sh\necho hello\n")
    (old.home / "greet").chmod(0o755)
    data = random.Random(1).randbytes(100_000)
    (old.home / "data").write_bytes(data)
    old.cli("module", "add", "greeter@1", "greet")
    (old.home / "motto").write_text("only the hosted application has this\n")
    (old.home / "w.yaml").write_text("steps: {a: {run: [cat, motto], inputs: motto}}")
    old.cli("hosted", "add", "motto", "w.yaml")
    ended = old.json("submit", "-i", "data", "-o", "copy", "--shell", "cat data | tee copy")["id"]
    old.cli("wait", ended)
    user = Rest(old.url, old.token).as_new("user", "ada")
    running = old.json("submit", "-i", "data", "--shell", f"{ledger.script}; wc -c < data")["id"]
    ledger.wait_for_starts(1)
    with Load(old, tmp_path).running() as load:
        acknowledged = list(load.acknowledged)
        assert old.json("backup", first)["files"] == len(contents(first)) - 1
    assert first.stat().st_mode & 0o077 == (first / "grid.json").stat().st_mode & 0o077 == 0
    assert servers.mongodb.password.encode() not in b"".join(contents(first).values())
    old.cli("down")

    with servers.backends() as backends, RunningGrid(tmp_path / "new home") as new:
        new.home.mkdir()
        new.cli("restore", first)
        # Once more, from a grid that is down into a home whose restore was killed.
        new.cli("backup", second)
        assert new.pids() == {}
        new.local.restoring_file.touch()
        new.cli("restore", second)
        new.cli("up", "--amqp-url", backends.amqp_url)
        ledger.let_end()

        assert (new.token, new.join_token, new.json("scale")) == (old.token, old.join_token, old.json("scale"))
        assert new.local.plan().settings.secrets.master_key == old.local.plan().settings.secrets.master_key
        assert new.url != old.url
        assert Rest(new.url, None).json("GET", "/info", headers=user.headers)["user"] == "ada"
        assert new.cli("logs", ended, text=False).stdout == data
        new.cli("fetch", ended)
        assert (new.home / "copy").read_bytes() == data
        assert new.cli("run", "--module", "greeter", "--", "greet").stdout == "hello\n"
        assert new.cli("run", "--hosted", "motto").stdout == (old.home / "motto").read_text()
        load.check_results(new, acknowledged)
        new.cli("wait", running)
        assert new.cli("logs", running).stdout.split()[-1] == str(len(data))

        new.env |= new.local.plan().service("coordinator").env
        done = new.cli("restore", "--service", "coordinator", first, check=False)
        assert (done.returncode, "the restore of coordinator failed" in done.stderr) == (2, True)
        new.cli("backup", "--service", "coordinator", tmp_path / "3rd")
        listed = json.loads((tmp_path / "3rd" / "manifest.json").read_text())["files"]
        assert {path.split("/")[0] for path in listed} == {"coordinator"}
