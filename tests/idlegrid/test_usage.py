"""The command line, as far as it needs no grid."""

import json
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid import _retries
from idlegrid.cli import _MODULES
from idlegrid.cli._output import printable


def test_help_loads_little_more_than_click():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "idlegrid", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "submit" in done.stdout
    assert "click" in loaded
    assert loaded.isdisjoint({"msgspec", "urllib3", "rich", "ruamel", "idlegrid_local"})


def test_running_a_job_loads_none_of_the_services_messages():
    script = "import sys, idlegrid.cli._running, idlegrid.cli._applications; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert "idlegrid._grid" in loaded
    assert loaded.isdisjoint({"idlegrid_model.messages", "idlegrid_model.hosted", "idlegrid_classad"})


@pytest.mark.parametrize("name", sorted(set(_MODULES) - {"worker"}))
def test_every_command_has_help(cli, name):
    status, out, _ = cli(name, "--help")
    assert (status, out.split()[:3]) == (0, ["Usage:", "idlegrid", name])


def test_worker_hands_its_arguments_over_untouched():
    def output(*args):
        return subprocess.run([sys.executable, "-m", *args, "start", "--help"], capture_output=True, check=True).stdout

    assert output("idlegrid", "worker") == output("idlegrid_worker")


def test_what_follows_the_dashes_is_untouched(cli):
    command = ["echo", "--help", "--", "-i", "--array", "", "a b", "--debug"]
    status, out, _ = cli("submit", "--dry-run", "--json", "--priority", "-5", "--", *command)
    assert (status, json.loads(out)["steps"]["main"]) == (0, {"run": command, "priority": -5})


def test_a_dry_run_shows_the_first_jobs_and_warns(cli):
    status, out, err = cli("run", "--dry-run", "--array", "1-100", "--", "echo", "{index}", "{indx}")
    assert (status, out.splitlines()[:2]) == (0, ["main: 100 jobs", "  main[1]: echo 1 '{indx}'"])
    assert "warning: {indx} is not a placeholder" in err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("stauts", 2, "did you mean 'status'"),
        ("run", 2, "give a workflow file"),
        ("run echo hello", 2, "put -- before it"),
        ("run hostname", 2, "put -- before it"),
        ("run gone.yaml", 2, "cannot read the workflow file 'gone.yaml'"),
        ("run w.yaml --cpus 2", 2, "--cpus is for a command"),
        ("run w.yaml --priority high", 2, "--priority: 'high' is not a whole number"),
        ("submit --", 2, "no command after --"),
        ("submit --each-file a b -- cat", 2, "stray b"),
        ("submit --array 1-2 --array 3-4 -- true", 2, "--array can be given only once"),
        ("submit --shell x -- true", 2, "not both"),
        ("submit --colour blue -- true", 2, "--colour"),
        ("submit --memory 512 -- true", 2, "--memory: '512' is not a size"),
        ("submit -i gone -- true", 2, "-i: 'gone' does not exist"),
        ("run --array=1-2 -i gone -- true", 2, "-i: 'gone' does not exist"),
        ("run -i gone -- true", 125, "-i: 'gone' does not exist"),
        ("run --bogus -- true", 125, "--bogus"),
        ("run --shell true", 125, "no grid to use"),
        ("run --array 1-2 -- true", 3, "no grid to use"),
        ("status", 3, "no grid to use"),
        ("status 17_3", 2, "not an application's id"),
        ("attach x", 2, "not an application's id"),
        ("logs x", 2, "not an id"),
        ("wait 17 --timeout 5", 2, "not a duration"),
        ("retry 17 --disk lots", 2, "--disk: 'lots' is not a size"),
        ("retry 17 --memory lots", 2, "--memory: 'lots' is not a size"),
        ("delete 17 x --yes", 2, "not an id"),
        ("events x", 2, "not an id"),
        ("retention 30", 2, "not a duration"),
        ("workers drain pc --timeout 1m", 2, "goes with --wait"),
        ("queues peek parked -n 0", 2, "--limit"),
        ("doctor --local", 3, "there is no grid in"),
        ("login grid.example", 2, "not a grid's URL"),
    ],
)
def test_errors_have_their_status_and_no_traceback(cli, line, status, message):
    found, out, err = cli(*line.split())
    assert (found, out) == (status, "")
    assert message in err
    assert "Traceback" not in err


def test_a_program_in_place_of_a_workflow_file(cli, write):
    write("p.sh", "#!/bin/sh\necho hello\n")
    status, _, err = cli("run", "./p.sh")
    assert (status, "put -- before it" in err) == (2, True)


@pytest.mark.parametrize("line", ["--debug status", "status --debug", "module list --debug"])
def test_debug_shows_the_traceback(cli, line):
    status, _, err = cli(*line.split())
    assert (status, "Traceback" in err) == (3, True)


@pytest.mark.parametrize(("line", "status"), [("status", 3), ("wait 17", 3), ("run -- true", 125)])
def test_an_address_where_no_grid_has_ever_answered(cli, monkeypatch, line, status):
    monkeypatch.setattr(_retries, "FIRST_CONTACT_PATIENCE", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("IDLEGRID_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("IDLEGRID_TOKEN", "secret")
        found, _, err = cli(*line.split())
    assert (found, "cannot reach" in err, "secret" in err) == (status, True, False)


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_no_text_can_steer_a_terminal(text):
    assert printable(text).isprintable()
