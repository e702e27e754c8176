"""A real grid on Linux, with a Windows worker and a Windows client."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.grid import running_grid
from tests.support.waiting import wait_until
from tests.windows.wine import COMPILER, windows_path


@pytest.fixture(scope="module")
def mixed(servers, wine, tmp_path_factory):
    """With one CPU on each system, and TLS between them."""
    home = tmp_path_factory.mktemp("mixed")
    with running_grid(servers, home, workers=1, cpus=1, listen="0.0.0.0") as grid:
        # As PowerShell's `>` writes it.
        (token := home / "token").write_text(
            grid.cli("token", "create", "--role", "worker").stdout.strip() + "\r\n", encoding="utf-16"
        )
        options = ("--name", "pc", "--cpus", "1", "--policy", "dedicated", "--url", grid.worker_url)
        places = ("--join-file", windows_path(token), "--dir", windows_path(home / "pc"))
        worker = wine.start(wine.python, "-m", "idlegrid_worker", "start", *options, *places, log=grid.local.log("pc"))
        try:
            wait_until(lambda: len(grid.json("workers")) == 2 or worker.poll() is not None, timeout=90)
            assert worker.poll() is None, grid.log("pc")
            yield grid
        finally:
            worker.kill()
            worker.wait()


@pytest.fixture
def client(mixed, wine, tmp_path):
    """`idlegrid` on Windows, logged in, in `tmp_path`. It returns what was printed."""

    def run(*arguments, status=0):
        __tracebackhide__ = True
        env = {"IDLEGRID_HOME": windows_path(tmp_path / "home")}
        done = wine.idlegrid(*arguments, cwd=tmp_path, env=env, check=False)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return (done.stderr if status > 1 else done.stdout).decode(errors="replace")

    run("login", mixed.url, "--token", mixed.token)
    return run


def test_one_sweep_from_one_module_runs_on_both_systems(mixed, tmp_path):
    source = Path(__file__).with_name("program.c")
    for compiler, name, platform in (("gcc", "square", "linux-x86_64"), (COMPILER, "square.exe", "windows-x86_64")):
        subprocess.run([compiler, "-O", source, "-o", tmp_path / name], check=True)
        mixed.cli("module", "add", "square@1", tmp_path / name, "--platform", platform)

    # Wine finds a path with no drive on the current one, which is Linux's root.
    gate = tmp_path / "gate"
    command = ("square", "{index}", "out/{index}.txt", gate)
    app = mixed.json("submit", "--module", "square", "--array", "1-20", "-o", "out/{index}.txt", "--", *command)["id"]
    wait_until(lambda: mixed.json("status", app)["counts"].get("running") == 2)
    gate.touch()
    mixed.cli("wait", app, "--timeout", "60s")
    mixed.cli("fetch", app, "--to", tmp_path)

    systems = {"local-1": "linux", "pc": "windows"}
    ran_on = {job["index"]: systems[job["attempts"][-1]["worker"]] for job in mixed.json("jobs", app)}
    assert set(ran_on.values()) == {"linux", "windows"}
    expected = {f"{number}.txt": f"{number**2} {ran_on[number]}" for number in range(1, 21)}
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == expected


def test_the_client_runs_a_sweep_over_files_on_its_own_platform(client, wine, tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("a", "Zoë b"):
        (tmp_path / f"scans/{name}.txt").write_bytes(name.encode() + b"\r\n\x1a\n")
    code = "import sys; open(sys.argv[2], 'wb').write(open(sys.argv[1], 'rb').read() * 2); print(sys.platform)"
    command = (windows_path(wine.python), "-c", code, "{file}", "twice/{stem}.txt")

    assert client("run", "--each-file", "scans\\*.txt", "-o", "twice\\{stem}.txt", "--", *command) == "win32\r\n" * 2
    assert (tmp_path / "twice/Zoë b.txt").read_bytes() == "Zoë b\r\n\x1a\n".encode() * 2


def test_the_client_manages_work_on_linux(client, tmp_path):
    (tmp_path / "flow.yaml").write_text(
        "steps:\r\n  main:\r\n    shell: tr a-z A-Z < data/in.txt | tee out.txt\r\n    inputs: [data\\in.txt]\r\n"
        '    outputs: [out.txt]\r\n    requirements: OpSys == "LINUX"\r\n',
        encoding="utf-8-sig",
    )
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in.txt").write_bytes(b"one\ntwo\r\n")

    app = client("submit", "flow.yaml").strip()
    client("wait", app)
    assert json.loads(client("status", app, "--json"))["state"] == "succeeded"
    assert "succeeded" in client("jobs", app)
    assert client("logs", app) == "ONE\nTWO\r\n"
    client("fetch", app, "--to", "results\\new")
    assert (tmp_path / "results/new/out.txt").read_bytes() == b"ONE\nTWO\r\n"
    assert {each["platform"] for each in json.loads(client("workers", "--json"))} == {"linux-x86_64", "windows-x86_64"}

    waiting = client("submit", "--cpus", "64", "--", "whoami").strip()
    assert "CPU" in client("why", f"{waiting}_0")
    client("cancel", waiting)
    client("wait", waiting, status=1)
    client("delete", waiting, "--yes")


def test_the_client_makes_a_module_of_a_folder(client, wine, tmp_path):
    (tmp_path / "tool/bin").mkdir(parents=True)
    (tmp_path / "tool/bin/greet.cmd").write_bytes(b"@echo hello %1\r\n")
    client("module", "add", "greeter", "tool")

    assert client("run", "--module", "greeter", "--", "greet", "world") == "hello world\r\n"


def test_the_client_says_that_a_local_grid_needs_another_system(client):
    assert "Use WSL" in client("up", status=3)


def test_the_client_imports_nothing_that_windows_lacks(wine):
    code = """
import importlib, pkgutil, idlegrid
for module in pkgutil.walk_packages(idlegrid.__path__, "idlegrid."):
    # The solver needs a DLL that Windows has and Wine 8 lacks.
    if not module.name.endswith(("__main__", ".solver")):
        print(importlib.import_module(module.name).__name__)
"""
    assert b"idlegrid.cli._output" in wine.run(wine.python, "-c", code).stdout
