"""Pages about users, and who gets what."""

import json
import os
import re
from datetime import UTC, datetime

import pytest

from idlegrid import Grid
from tests.support.grid import new_name
from tests.support.operating_pages import answer, await_worker, named, run_sweep, save_script
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

NVIDIA_SMI = """case "$1" in
  -L) echo "GPU 0: Tesla (UUID: GPU-0)" ;;
  *memory*) echo "GPU-0, 16384" ;;
  *compute_cap) echo "GPU-0, 8.6" ;;
esac"""


def as_user(token):
    return f"IDLEGRID_TOKEN={token} idlegrid"


def test_users(read, module_grid):
    page = read("docs/users.md", module_grid.env)
    id = run_sweep(page, module_grid)
    ada = page.stand_ins["ada"] = new_name("ada")
    tokens = {name: module_grid.json("user", "add", name)["token"] for name in (ada, "bob", "carol")}
    save_script(page, "align", "true")
    (page.folder / "docking.yaml").write_text("steps: {dock: {run: [echo]}}")
    page.type("idlegrid module add align align --platform linux-x86_64 && idlegrid hosted add docking docking.yaml")

    page.run_until("idlegrid shared")
    page.type(f"{as_user(tokens['bob'])} status {id}", status=2)
    page.type(f"{as_user(tokens['carol'])} status {id}")
    page.stand_ins["idlegrid shared"] = f"{as_user(tokens['carol'])} shared"
    shared = page.run("idlegrid shared").stdout
    assert "docking" in shared and "align" not in shared

    page.run_until("idlegrid quota")
    assert "100,000" in page.run("idlegrid quota").stdout
    page.type(f"{as_user(tokens[ada])} token create --role admin", status=3)
    assert ada in page.run("--outcome refused").stdout
    assert "refused" in {entry["outcome"] for entry in json.loads(page.run("--action token").stdout)}


def test_security(read, module_grid):
    page = read("docs/security.md", module_grid.env)
    ada = page.stand_ins["ada"] = new_name("ada")
    first = page.run("user add").stdout.strip()
    second = page.run("token create").stdout.strip()
    page.stand_ins["ID"] = next(line for line in page.run("token list").stdout.splitlines() if ada in line).split()[0]

    def working():
        commands = (f"{as_user(token)} status > /dev/null && echo works || true" for token in (first, second))
        return page.type("\n".join(commands)).stdout.count("works")

    assert working() == 2
    page.run("token revoke")
    wait_until(lambda: working() == 1)
    page.run("user remove")
    wait_until(lambda: working() == 0)


def test_scheduling(read, module_grid):
    page = read("docs/scheduling.md", module_grid.env)
    ada = page.stand_ins["ada"] = new_name("ada")
    for name in ("simulate", "train"):
        save_script(page, name, "echo $IDLEGRID_WORKER $CUDA_VISIBLE_DEVICES")
    save_script(page, "nvidia-smi", NVIDIA_SMI)
    path = f"PATH={page.folder}:{os.environ['PATH']}"
    options = ("--memory", "4G", "--attr", "has_avx2=true", "--attr", "Mips=1000000")
    module_grid.start_worker("fast", *options, prefix=["env", path])
    await_worker(module_grid, "fast")

    assert "fast" in page.run("workers -a").stdout
    assert page.run("./simulate").stdout == "fast\n"
    assert page.run("./train").stdout == "fast GPU-0\n"
    page.run_until("group list")
    assert named(answer(page, "user list"), ada)["weight"] == 2
    assert {"lab", "grace", "chemistry"} <= set(page.run("group list").stdout.split())


def test_accounts(read, module_grid):
    page = read("docs/accounts.md", module_grid.env)
    id = run_sweep(page, module_grid)
    assert page.run("user,group").stdout.split()[:3] == ["USER", "GROUP", "ATTEMPTS"]
    assert id in page.run("--by application").stdout.split()
    page.run("--csv")
    assert "admin" in (page.folder / "usage.csv").read_text("utf-8-sig")
    (page.folder / "usage.csv").unlink()
    page.run_rest()
    assert "0.005" in page.type("idlegrid prices").stdout


def test_reservations(read, module_grid):
    # It is noon there, so 18:00 and 19:00 are of one day.
    page = read("docs/reservations.md", module_grid.env | {"TZ": f"Etc/GMT{datetime.now(UTC).hour - 12:+}"})
    save_script(page, "simulate", "true")
    module_grid.cli("user", "set", "admin", "--max-reserved", "100%")
    module_grid.start_worker("large", "--cpus", "86")
    await_worker(module_grid, "large")

    page.stand_ins["7"] = id = re.search(r"^id: (\d+)$", page.run("--cpus 64").stdout, re.MULTILINE)[1]
    page.run("confirm")
    application = page.run("submit").stdout.strip()
    assert module_grid.json("why", f"{application}_0")["reason"] == "reservation"
    assert "confirmed" in page.run("reservation list").stdout
    declined = page.run("--cpus 32", status=1)
    assert "the nearest times that are possible" in declined.stdout + declined.stderr
    page.run_rest()
    with Grid(module_grid.url, module_grid.token) as api:
        booked = api.reservations.list(current=True)
        assert [each.state for each in booked] == ["confirmed"] * 2 and booked[1].id == id
