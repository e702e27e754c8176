"""A whole grid with two warehouses."""

import os
import shutil
import signal

import pytest

from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def stored(grid, warehouse):
    return {path.name for path in (grid.home / "local" / warehouse).glob("files/*/*")}


def test_outputs_outlive_either_warehouse_and_go_with_their_application(make_grid, servers):
    grid = make_grid(scale={"warehouse": 2}, env={"IDLEGRID_COLLECT_AFTER": "2s"})
    rest = Rest(grid.url, grid.token)
    wait_until(lambda: [each["answers"] for each in rest.json("GET", "/warehouses")] == [True, True])
    given = rest.upload("in", b"given ")
    application = rest.submit(
        shell="(cat in; echo {index}) > out", inputs=[given], outputs=["out"], array="0-19", replicas=2
    )
    assert rest.wait(application)["state"] == "succeeded"
    outputs = {
        job["attempts"][0]["outputs"][0]["sha256"]: f"given {job['index']}\n".encode() for job in rest.jobs(application)
    }
    everything = {*outputs, given["sha256"]}
    assert len(outputs) == 20
    assert stored(grid, "warehouse") == stored(grid, "warehouse-2") == everything

    for name in ("warehouse-2", "warehouse"):
        folder, pid = grid.home / "local" / name, grid.pid(name)
        catalogue = f"{grid.backends.database}_warehouse_{(folder / 'files' / 'label').read_text().split()[0]}"
        os.kill(pid, signal.SIGSTOP)
        shutil.rmtree(folder)
        servers.mongo.drop_database(catalogue)
        os.kill(pid, signal.SIGKILL)
        assert {sha256: rest.request("GET", f"/files/{sha256}").data for sha256 in outputs} == outputs
        wait_until(lambda name=name: stored(grid, name) == everything, 60)
        wait_until(lambda catalogue=catalogue: servers.mongo[catalogue].pins.count_documents({}) == len(everything))

    statuses = rest.json("POST", "/warehouses/repair")
    assert [(each["files"], each["short_of_copies"], each["lost"]) for each in statuses] == [(21, 0, 0)] * 2
    assert rest.as_new("user", "someone").request("POST", "/warehouses/repair").status == 403
    assert rest.request("POST", "/warehouses/repair?without=nobody").status == 404
    assert rest.request("DELETE", f"/warehouses/{statuses[0]['name']}").status == 409

    refused = grid.cli("warehouses", "repair", "--without", "warehouse-2", check=False)
    assert (refused.returncode, "21 or more files would have too few copies" in refused.stderr) == (1, True)

    for name in ("warehouse", "warehouse-2"):
        (grid.home / "local" / name / "files" / given["sha256"][:2] / given["sha256"]).unlink()
    done = grid.cli("backup", grid.home / "backup", check=False)
    assert (done.returncode, given["sha256"] in done.stderr) == (1, True)
    assert (grid.home / "backup" / "manifest.json").exists()

    rest.json("DELETE", f"/applications/{application}")
    wait_until(lambda: not stored(grid, "warehouse") and not stored(grid, "warehouse-2"), 60)
