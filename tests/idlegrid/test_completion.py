"""Shell completion: what is offered, and what the real shells make of it."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from idlegrid.cli._completion import names
from tests.idlegrid.terminal import on_terminal
from tests.support.grid import IDLEGRID, new_name
from tests.support.waiting import wait_until

_NASTY = "a$(touch ran) `touch ran`, *:it's \\ é!x;"


@pytest.fixture
def complete(cli, monkeypatch):
    """The words that a line ending at the cursor is offered, with `file` or `dir` for a path."""

    def complete(line, shell="fish", part=""):
        with monkeypatch.context() as patch:
            patch.setenv("_IDLEGRID_COMPLETE", f"{shell}_complete")
            patch.setenv("_IDLEGRID_LINE", f"idlegrid {line}")
            patch.setenv("_IDLEGRID_PART", part)
            status, out, err = cli()
        assert (status, err) == (0, "")
        return [line.removeprefix("plain\t").partition("\t")[0] for line in out.splitlines() if line]

    return complete


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("stat", ["status"]),
        ("module r", ["remove"]),
        ("status --w", ["--watch"]),
        ("jobs 17 --state su", ["suspended", "succeeded"]),
        ("jobs 17 --state=f", ["--state=failed"]),
        ("fetch 17 --to ", ["dir"]),
        ("run ", ["file"]),
        ("run -i ", ["file"]),
        ("run -- ./", ["file"]),
        ("run --cpus ", []),
        ("retention ", ["off"]),
        ("restart sch", ["scheduler"]),
        ("module add a b --platform linux-aa", ["linux-aarch64"]),
        ("status ", []),
        ("why --local --worker ", []),
        ("run -append '", []),
        ("worker start --policy=ded", ["--policy=dedicated", "file"]),
    ],
)
def test_without_a_grid(complete, here, line, offered):
    assert complete(line) == offered
    assert not any(here.iterdir())


def test_completing_a_commands_name_loads_no_command():
    env = os.environ | {"_IDLEGRID_COMPLETE": "zsh_complete", "_IDLEGRID_LINE": "idlegrid "}
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import idlegrid.__main__"
    words = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True).stdout.split()
    assert "status:Show" in words
    assert {"msgspec", "urllib3", "idlegrid.cli._work.applications"}.isdisjoint(words)


def test_a_grid_that_never_answers(complete, monkeypatch):
    monkeypatch.setattr(names, "PATIENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("IDLEGRID_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("IDLEGRID_TOKEN", "secret")
        assert complete("status ") == []


def test_ids_and_names_from_the_grid(grid, client, complete, write, monkeypatch):
    monkeypatch.setattr(names, "PATIENCE", 60)
    monkeypatch.setenv("IDLEGRID_HOME", str(grid.home))
    id, name = client.submit(["true"], array=range(12)).wait().id, new_name("tool")
    client.add_module(f"{name}@2", write("tool", "#!/bin/sh\n", 0o755))
    client.add_hosted(name, {"steps": {"main": {"run": ["true"]}}})
    client.admin.add_user(name)
    assert id in complete("status ")
    assert id in complete(f"plan {id}")
    assert complete(f"logs {id}_1") == [f"{id}_1", f"{id}_10", f"{id}_11"]
    assert complete(f"jobs {id}:") == [f"{id}:main"]
    assert complete(f"why '{id}:main[11") == [f"{id}:main[11]"]
    assert complete(f"fetch {id} --step ") == ["main"]
    assert complete("workers drain ") == complete("why --worker ") == ["local-1"]
    assert complete(f"run --module {name[:-1]}") == complete(f"hosted show {name[:-1]}") == [name]
    assert complete(f"run --module {name}@") == [f"{name}@2"]
    assert complete(f"share {id} --user grace,{name[:-1]}") == [f"grace,{name}"]
    assert complete("queues peek i") == ["idlegrid.parked"]
    assert complete(f"logs {id}:m", "bash", "m") == ["main"]


def test_names_that_would_be_code_or_options(complete, monkeypatch):
    offered = ["a b;$(c)", "--yes", "x\ny", "x\x1b[2J", "~root", "x:y"]
    monkeypatch.setattr("idlegrid.cli._completion.parameters.ask", lambda *_: [(name, "") for name in offered])
    assert complete("workers show ", "bash") == [r"a\ b\;\$\(c\)", r"\~root", "x:y"]
    assert complete('workers show "', "bash") == ["~root", "x:y"]
    assert complete("workers show ", "zsh") == ["a b;$(c)", "~root", r"x\:y"]
    assert complete("workers show ", "fish") == ["a b;$(c)", "x:y"]


@pytest.fixture(scope="module")
def grid_with_a_name(module_grid):
    module_grid.start_worker(new_name("odd"), "--name", _NASTY)
    wait_until(lambda: _NASTY in [each["name"] for each in module_grid.json("workers")], 90)
    return module_grid


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash --norc", "zsh -f", "fish --no-config"])
def test_in_a_real_shell(grid_with_a_name, here, write, shell):
    grid, (program, option) = grid_with_a_name, shell.split()
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    id = grid.cli("submit", "--array", "1-2", "--", "true").stdout.strip()
    write("script", grid.cli("completion", program).stdout)
    write("my results/file")
    # It completes as the real one does, and otherwise only notes its arguments.
    noting = "printf '%s\\n' \"$@\" > noting; mv noting noted"
    write("bin/idlegrid", f'#!/bin/sh\n[ "$_IDLEGRID_COMPLETE" ] && exec {IDLEGRID}\n{noting}\n', 0o755)
    noted, path = Path("noted"), f"{here}/bin:{os.environ['PATH']}"

    def last_word(line):
        noted.unlink(missing_ok=True)
        terminal.type(f"idlegrid {line}\t\n")
        wait_until(noted.exists, 60)
        return noted.read_text().splitlines()[-1].rstrip("/")

    with on_terminal([program, option], grid.env, HOME=str(here), PATH=path) as terminal:
        terminal.type("source ./script; touch ready\n")
        wait_until(Path("ready").exists, 60)
        for line, word in {
            "stat": "status",
            "jobs 17 --state=fa": "--state=failed",
            "fetch 17 --to my": "my results",
            "worker inst": "install",
            f"logs {id}:m": f"{id}:main",
            "workers show a": _NASTY,
        }.items():
            # On a busy machine the grid may not answer in time.
            wait_until(lambda line=line, word=word: last_word(line) == word, 60, line)
    assert not Path("ran").exists()
