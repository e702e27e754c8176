import sys

import pytest

from idlegrid_model.bridges import FlockOrders, Shore
from idlegrid_worker_gateway.flocks.bridge_process import BridgeProcess
from idlegrid_worker_gateway.flocks.keeper import keeper_of
from tests.support.waiting import wait_until_async

ORDERS = FlockOrders(name="away", home_id="id", home=Shore("h", "t"), seed=bytes(32), host=Shore("far", "secret"))

# It dies the first time if the notebook is missing, and writes there what it is told.
STAND_IN = """
import json, os, sys
if not os.path.exists(sys.argv[1]):
    open(sys.argv[1], "w").close()
    sys.exit(7)
token = json.loads(sys.stdin.readline())["host"]["token"]
print("not JSON", "x" * 100_000, sep="\\n")
print(json.dumps({"state": "working", "message": f"{token} {os.environ.get('IDLEGRID_MASTER_KEY')}"}), flush=True)
open(sys.argv[1], "w").write(sys.stdin.readline() or "left")
"""


@pytest.mark.parametrize(("withdraws", "told"), [(True, "withdraw\n"), (False, "left")])
async def test_it_gets_its_own_secrets_only_and_is_told_how_to_end(tmp_path, monkeypatch, withdraws, told):
    monkeypatch.setenv("IDLEGRID_MASTER_KEY", "the gateway's")
    (notebook := tmp_path / "told").touch()
    bridge = BridgeProcess(ORDERS, lambda: None, (sys.executable, "-S", "-c", STAND_IN, str(notebook)))
    await wait_until_async(lambda: bridge.status.state == "working")
    assert bridge.status.message == "secret None"
    if withdraws:
        bridge.withdraw()
    await bridge.leave()
    assert notebook.read_text() == told


@pytest.mark.slow
async def test_it_is_started_again_when_it_dies(tmp_path):
    heard = []
    command = (sys.executable, "-S", "-c", STAND_IN, str(tmp_path / "told"))
    bridge = BridgeProcess(ORDERS, lambda: heard.append(bridge.status), command)
    await wait_until_async(lambda: bridge.status.state == "working")
    assert "ended with status 7" in heard[0].message
    await bridge.leave()


def test_a_gateway_that_leaves_moves_only_its_own_bridges():
    machines = [str(number) for number in range(60)]
    before = {machine: keeper_of(machine, "abc") for machine in machines}
    assert set(before.values()) == set("abc")
    assert all(keeper_of(machine, "ba") == keeper for machine, keeper in before.items() if keeper != "c")
