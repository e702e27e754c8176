"""`worker install` and `uninstall`, on a temporary root. The stand-in service managers start real workers."""

import errno
import json
import os
import plistlib
import re
import shutil
import stat
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid_model.protocol import Hello
from idlegrid_model.tokens import Token
from idlegrid_security.issuing import Issuer
from idlegrid_security.master_key import MasterKey
from idlegrid_worker.cli import install
from idlegrid_worker.folder import Folder
from idlegrid_worker.installer import layout, steps, systemd
from idlegrid_worker.installer.layout import Layout, Record, Target
from idlegrid_worker.removal import remove
from tests.idlegrid_worker.installer.stand_in import unit_command
from tests.support.grid import IDLEGRID
from tests.support.waiting import wait_until_async

TOKEN = str(Token("the-secret", "http://127.0.0.1:1"))
FOLDER = "/var/lib/idlegrid-worker"
UNIT = "/etc/systemd/system/idlegrid-worker.service"
DAEMON = "/Library/LaunchDaemons/idlegrid.worker.plist"
AWKWARD = 'Site="Zoë\'s $HOME ${lab} 100%h \\\\ ; #1"'
BARE = ("--policy", "dedicated", "--sandbox", "none")


@pytest.fixture
def inert(machine, monkeypatch):
    """Its service manager starts nothing, so that an installation ends with status 1."""
    monkeypatch.setattr(install, "START_PATIENCE", 0)
    machine.path("/starts-nothing").touch()
    return machine


def planned(machine, *options):
    todo = json.loads(machine.run("install", "--dry-run", "--json", *options).stdout)["steps"]
    return {step.get("path") or " ".join(step["command"]): step for step in todo}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_a_systemd_worker_is_installed_upgraded_and_removed(machine, scripted, tmp_path):
    policy = tmp_path / "lab.yaml"
    policy.write_text("base: dedicated\r\ncpus: 1\r\n", encoding="utf-16")
    options = ("--name", "lab-7", "--attr", AWKWARD, "--policy", policy)
    said = await machine.command("install", "--join", scripted.token, *options)
    policy.unlink()

    assert "lab-7: idle" in said.stdout and "journalctl -u idlegrid-worker" in said.stdout
    assert any(call.startswith("useradd --system") for call in machine.calls())
    assert f"chown -R -P -h idlegrid-worker: {FOLDER}" in machine.calls()
    assert "systemctl enable idlegrid-worker.service" in machine.calls()
    first = scripted.sent(Hello)[-1]
    assert (first.ad.name, first.ad.cpus, first.ad.attr) == ("lab-7", 1, dict([AWKWARD.split("=", 1)]))
    holders = [path for path in machine.files() if b"the-secret" in machine.path(path).read_bytes()]
    assert holders == [f"{FOLDER}/worker.token"] and mode(machine.path(holders[0])) == 0o600
    assert "the-secret" not in said.output + "".join(machine.calls())
    assert (mode(machine.path(FOLDER)), mode(machine.path(f"{FOLDER}/owner"))) == (0o711, 0o777)

    [job] = await scripted.assign(f"[ ! -e {machine.path(holders[0])} ] && echo hidden")
    peek = await wait_until_async(lambda: scripted.ended.get(job))
    assert (first.ad.attributes["Sandbox"], peek.stdout.data) == ("strict", b"hidden\n")

    machine.path(f"{FOLDER}/owner/paused").touch()
    machine.become(user_ids={"idlegrid-worker": 990})
    said = await machine.command("install", "--group", "physics")

    second = scripted.sent(Hello)[-1]
    assert second.session != first.session and "lab-7: paused" in said.stdout
    assert (second.ad.name, second.ad.cpus, second.ad.attr, second.ad.group) == ("lab-7", 1, first.ad.attr, "physics")
    assert sum(call.startswith("useradd") for call in machine.calls()) == 1

    await machine.command("uninstall")

    assert scripted.socket.closed and machine.files() == []
    assert machine.calls()[-1] == "userdel idlegrid-worker"
    assert "No worker is installed" in machine.run("uninstall").stdout


async def test_a_launchd_worker_is_installed_and_removed(machine, scripted):
    machine.become(system="macos", user_ids={"taken": 450})
    await machine.command("install", "--join", scripted.token, "--attr", AWKWARD, *BARE)

    daemon = plistlib.loads(machine.path(DAEMON).read_bytes())
    assert (daemon["UserName"], daemon["RunAtLoad"]) == ("_idlegrid", True)
    assert "dscl . -create /Users/_idlegrid UniqueID 451" in machine.calls()
    assert scripted.sent(Hello)[-1].ad.attr == dict([AWKWARD.split("=", 1)])

    machine.become(user_ids={"_idlegrid": 451})
    await machine.command("uninstall")

    assert scripted.socket.closed and machine.files() == []
    assert machine.calls()[-1] == "dscl . -delete /Users/_idlegrid"


async def test_a_worker_that_the_grid_refuses_is_not_called_installed(machine, scripted, monkeypatch):
    monkeypatch.setattr(install, "START_PATIENCE", 3)
    said = await machine.command("install", "--join", Token("revoked", scripted.url), *BARE, status=1)

    assert "is not running" in said.stderr and "journalctl" in said.stderr
    await wait_until_async(lambda: scripted.dials)


@pytest.mark.parametrize("system", ["linux", "macos", "windows"])
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_dry_run_shows_the_desktop_policy_but_not_the_token_and_changes_nothing(machine, system, form):
    machine.become(system=system)
    said = machine.run("install", "--dry-run", "--join", TOKEN, *form).output

    assert re.search(r"--policy\W+((string|n|t)\W+)*desktop", said)
    assert "worker.token" in said and "the-secret" not in said
    assert list(machine.root.iterdir()) == []


def test_a_dry_run_shows_just_what_is_then_done(inert):
    todo = planned(inert, "--join", TOKEN, "--cpus", "3")
    inert.run("install", "--join", TOKEN, "--cpus", "3", status=1)

    assert inert.calls() == [name for name, step in todo.items() if step["action"] == "run"]
    written = {path: inert.path(path).read_text() for path in inert.files()} | {f"{FOLDER}/worker.token": "(hidden)"}
    assert written == {path: step["text"] for path, step in todo.items() if step["action"] == "write"}


def test_the_real_command_makes_a_dry_run_even_without_a_token(tmp_path):
    env = os.environ | {"PATH": str(tmp_path), "HOME": str(tmp_path), "IDLEGRID_JOIN_TOKEN": ""}
    done = subprocess.run([IDLEGRID, "worker", "install", "--dry-run"], env=env, capture_output=True, text=True)

    assert done.returncode == 0 and "needs a token" in done.stderr
    assert f"ExecStart={sys.executable} " in done.stdout and "--policy desktop" in done.stdout


def test_without_root_the_worker_is_the_users_own(inert):
    inert.become(machine_wide=False, user_id=1000)
    inert.path("/loginctl.fails").touch()
    said = inert.run("install", "--join", TOKEN, status=1)

    assert all(path.startswith("/home/ada/") for path in inert.files())
    assert mode(inert.path("/home/ada/.local/share/idlegrid-worker")) == 0o700
    assert "User=" not in inert.path("/home/ada/.config/systemd/user/idlegrid-worker.service").read_text()
    assert {call.split()[1] for call in inert.calls()} == {"--user", "enable-linger"}
    assert "only while you are logged in" in said.stderr


def test_an_option_that_is_given_again_replaces_the_kept_one(inert, tmp_path):
    (share := tmp_path / "software").mkdir()
    inert.run("install", "--join", TOKEN, "--share", share, "--attr", "A=1", "--memory", "1.5G", *BARE, status=1)

    command = unit_command(planned(inert, "--attr", "B=2", "--sandbox", "auto", "--policy", "desktop")[UNIT]["text"])
    kept = command[command.index("--policy") :]
    assert kept == ["--policy", "desktop", "--memory", "1536M", "--attr", "B=2", "--share", str(share), *kept[8:]]
    assert "--sandbox" not in kept

    share.rmdir()
    assert "must be given anew" in inert.run("install", status=2).stderr
    assert "uninstall first" in inert.run("install", "--share", tmp_path, "--dir", "/srv/other", status=2).stderr


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_record_of_a_newer_format_is_refused(inert, command):
    inert.run("install", "--join", TOKEN, status=1)
    record = inert.path(inert.target.record_file)
    assert json.loads(record.read_text())["format"] == 1
    record.write_text('{"format": 2, "options": {}}')
    calls, said = inert.calls(), inert.run(command, status=2).stderr
    assert "has format 2" in said and "upgrade idlegrid" in said and inert.calls() == calls


def test_a_kept_url_is_not_sent_the_token_of_another_grid(inert):
    inert.run("install", "--join", TOKEN, "--url", "http://127.0.0.1:2", status=1)
    renewed, foreign = Token("renewed", "http://127.0.0.1:1"), Token("foreign", "http://127.0.0.1:3")
    inert.run("install", "--join", renewed, status=1)

    assert "give --url" in inert.run("install", "--join", foreign, status=2).stderr
    assert inert.path(f"{FOLDER}/worker.token").read_text() == f"{renewed}\n"
    inert.run("install", "--join", foreign, "--url", "http://127.0.0.1:2", status=1)
    assert inert.path(f"{FOLDER}/worker.token").read_text() == f"{foreign}\n"


def test_leave_to_use_plain_http_is_kept_until_it_is_taken_back(inert):
    def kept(*options):
        inert.run("install", *options, status=1)
        return json.loads(inert.path(inert.target.record_file).read_text())["options"]

    assert kept("--plain-http", "--join", TOKEN)[:2] == ["--plain-http", "True"]
    assert kept("--cpus", "1")[:4] == ["--plain-http", "True", "--cpus", "1"]
    assert kept("--plain-http", "no")[:2] == ["--cpus", "1"]


def test_an_upgrade_follows_no_link_that_the_workers_account_left(inert, tmp_path):
    inert.run("install", "--join", TOKEN, status=1)
    (other := tmp_path / "other").write_text(TOKEN)
    (token := inert.path(f"{FOLDER}/worker.token")).unlink()
    token.symlink_to(other)

    assert "give --join" in inert.run("install", status=2).stderr
    inert.run("install", "--join", Token("new", "http://127.0.0.1:1"), status=1)
    assert other.read_text() == TOKEN and not token.is_symlink()


def test_on_windows_a_folder_that_was_removed_is_closed_again_before_the_token_goes_in(machine, monkeypatch):
    def closes_it_first():
        names = list(planned(machine, "--join", TOKEN))
        return any("/inheritance:r" in name for name in names[: names.index(token)])

    machine.become(system="windows")
    monkeypatch.setattr(install.survey, "read_record", lambda _: Record(FOLDER))
    token = machine.target.join(FOLDER, "worker.token")
    assert closes_it_first()
    machine.path(token).parent.mkdir(parents=True)
    machine.path(token).write_text(TOKEN)
    assert not closes_it_first()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "give --join"),
        (("--join", "not a token"), "not an idlegrid token"),
        (("--join", TOKEN, "--policy", "no-such.yaml"), "no-such.yaml"),
        (("--join", TOKEN, "--dir", "/srv/thesis"), "is not a worker's folder"),
        (("--join", TOKEN, "--dir", "/srv/private/worker"), "cannot get to /srv/private/worker through /srv/private"),
    ],
)
def test_bad_options_change_nothing(machine, options, words):
    machine.path("/srv/thesis/chapters").mkdir(parents=True)
    machine.path("/srv/private").mkdir(0o700)

    assert words in machine.run("install", *options, status=2).stderr
    assert machine.calls() == [] and not machine.path("/etc").exists()


def test_a_python_that_the_workers_account_cannot_read_is_refused(machine):
    machine.path("/opt/packages").mkdir(0o750, parents=True)

    assert "cannot read /opt/packages" in machine.run("install", "--join", TOKEN, status=2).stderr
    assert "a real run would stop" in machine.run("install", "--join", TOKEN, "--dry-run").stderr


def test_those_without_the_rights_are_told_so(inert):
    inert.run("install", "--join", TOKEN, status=1)
    inert.become(machine_wide=False)
    assert "sudo" in inert.run("uninstall", status=2).stderr
    inert.become(system="windows", machine_wide=True, may_change=False)
    assert "administrator" in inert.run("install", "--join", TOKEN, status=2).stderr


def test_nothing_is_changed_where_systemd_does_not_run(machine):
    machine.path("/systemctl.fails").touch()

    assert "systemctl is out of order" in machine.run("install", "--join", TOKEN, status=1).stderr
    assert len(machine.calls()) == 1 and not machine.path("/etc").exists()


def test_an_installation_that_failed_half_way_can_be_removed(inert):
    inert.path("/chown.fails").touch()
    assert "chown is out of order" in inert.run("install", "--join", TOKEN, status=1).stderr

    assert f"remove {FOLDER}" in inert.run("uninstall", "--dry-run").stdout and inert.files()
    inert.run("uninstall")
    assert inert.files() == []


def test_an_uninstall_that_failed_half_way_can_be_run_again(inert, monkeypatch):
    inert.run("install", "--join", TOKEN, status=1)
    with Folder(inert.path(FOLDER), "", "").claimed():
        pass

    def remove_all_but_the_cache(path):
        if path.endswith(("/cache", FOLDER)):
            raise OSError(errno.EBUSY, "it is busy")
        remove(path)

    with monkeypatch.context() as patch:
        patch.setattr(steps, "remove", remove_all_but_the_cache)
        patch.setattr(steps, "_HELD_FOR", 0)
        assert "it is busy" in inert.run("uninstall", status=1).stderr
    inert.run("uninstall")
    assert not inert.path(FOLDER).exists()


def test_uninstall_spares_a_folder_that_has_become_something_else(inert):
    inert.run("install", "--join", TOKEN, status=1)
    (thesis := inert.path(f"{FOLDER}/thesis.tex")).write_text("years of work")

    assert "no longer the worker's" in inert.run("uninstall", status=2).stderr
    assert thesis.exists()


def test_the_folder_of_a_worker_that_still_runs_is_neither_taken_nor_removed(inert, monkeypatch):
    monkeypatch.setattr(layout, "STOP_SECONDS", 0)
    with Folder(inert.path("/srv/by-hand"), "", "").claimed():
        assert "stop it" in inert.run("install", "--join", TOKEN, "--dir", "/srv/by-hand", status=2).stderr

    inert.run("install", "--join", TOKEN, status=1)
    with Folder(inert.path(FOLDER), "", "").claimed():
        assert "still running" in inert.run("uninstall", status=1).stderr
    assert UNIT in inert.files()


def test_systemd_accepts_the_unit(machine, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("install systemd")
    text = planned(machine, "--join", TOKEN, "--attr", AWKWARD)[UNIT]["text"]
    (unit := tmp_path / "idlegrid-worker.service").write_text(text)
    env = os.environ | {"SYSTEMD_LOG_LEVEL": "warning"}
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], env=env, capture_output=True, text=True)

    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    # Each of these keeps bubblewrap from its namespaces or from mounting /proc, or hides the owner from the probes.
    hardening = ("Private", "Protect", "Restrict", "SystemCall", "NoNewPrivileges", "DynamicUser", "ProcSubset")
    assert not any(line.startswith(hardening) for line in text.splitlines())


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=12) | st.text("$%\"\\'; hx{}\n")))
def test_any_option_reaches_the_worker_as_typed(options):
    planning = Layout(Target("linux", True, {}, "/opt/py thon", "", ""), Record(FOLDER, options=tuple(options)))
    [unit] = (step.text for step in systemd.install(planning) if getattr(step, "path", "") == UNIT)

    assert unit_command(unit) == planning.command()


async def test_an_installed_policy_keeps_the_authorities_that_it_names(machine, scripted, tmp_path):
    (signers := tmp_path / "people.pem").write_text(Issuer(MasterKey("a master key"), "users").certificate)
    (policy := tmp_path / "lab.yaml").write_text("base: dedicated\nsigned_by: people.pem\n")
    await machine.command("install", "--join", scripted.token, "--policy", policy, "--sandbox", "none")
    signers.unlink()
    await machine.command("install", "--cpus", "1")
    first, second = (hello.ad.signed_by for hello in scripted.sent(Hello))
    assert len(first) == 1 and second == first
