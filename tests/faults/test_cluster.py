"""A grid on three RabbitMQ nodes and three MongoDB servers."""

import json
import re
from collections import Counter

import pymongo
import pytest

from idlegrid import Grid
from idlegrid_local import readiness
from idlegrid_local.services import SERVICES
from idlegrid_runtime import topology
from tests.support.cluster import NODES, Cluster
from tests.support.grid import RunningGrid
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def chosen_nodes(cluster, grid):
    """The node that each of the grid's processes last connected to."""
    names = {str(node.port): name for name, node in cluster.nodes.items()}
    pattern = re.compile(r'"broker":"[\d.]+:(\d+)","event":"broker chosen"')
    return {process: names[pattern.findall(grid.log(process))[-1]] for process in grid.local.plan().replicas()}


def quorum_queues(cluster):
    return {queue["name"]: queue for queue in cluster.manage("queues") if queue["type"] == "quorum"}


def leaders(cluster):
    return Counter(queue.get("leader", "").partition("@")[0] for queue in quorum_queues(cluster).values())


def is_ready(grid):
    return not readiness.obstacle(grid.local.plan())


def write_concerns(client, databases):
    """Of the writes that the primary has profiled, by database."""
    found = {}
    for name in databases:
        commands = [entry["command"] for entry in client[name].system.profile.find({"op": "insert"})]
        found[name] = {json.dumps(command.get("writeConcern"), sort_keys=True) for command in commands}
    return {name: concerns for name, concerns in found.items() if concerns}


def test_work_goes_on_without_a_broker_node_and_the_primary(tmp_path, ledger):
    with Cluster(tmp_path / "cluster").running() as cluster, RunningGrid(tmp_path / "home") as grid:
        grid.local.scale(dict.fromkeys(SERVICES, 2))
        urls = {name: getattr(cluster, name) for name in ("amqp_url", "mongo_url", "management_url")}
        grid.local.up(workers=2, cpus=3, **urls)
        client = Grid(grid.url, grid.token)
        lasting = client.submit(shell=f"{ledger.script}; echo {{index}} > {{index}}", outputs="{index}", array="0-3")
        ledger.wait_for_starts(4, timeout=60)
        starts = tmp_path / "starts"
        starts.touch()
        stream = client.submit(shell=f"echo {{index}} >> {starts}; sleep 0.2; echo {{index}}", array="1-100")
        wait_until(lambda: len(starts.read_text().split()) >= 10, 60, "the stream of jobs")

        before = chosen_nodes(cluster, grid)
        victim = before["worker-gateway"]
        assert len(set(before.values())) > 1
        assert leaders(cluster)[victim] > 0
        assert {queue["type"] for queue in cluster.manage("queues") if not queue["exclusive"]} == {"quorum"}
        old_queues, old_primary = quorum_queues(cluster), cluster.primary()
        cluster.kill(victim, old_primary)
        assert len(starts.read_text().split()) < 100

        assert stream.wait(timeout=120).counts == {"succeeded": 100}
        assert sorted(map(int, starts.read_text().split())) == list(range(1, 101))
        wait_until(lambda: victim not in chosen_nodes(cluster, grid).values() and is_ready(grid), 60, "the services")
        assert cluster.primary() != old_primary

        with pymongo.MongoClient(cluster.mongo_url) as mongo:
            databases = [name for name in mongo.list_database_names() if name.startswith("idlegrid")]
            for name in databases:
                mongo[name].command("profile", 2)
            ledger.let_end()
            assert lasting.wait(timeout=120).counts == {"succeeded": 4}
            concerns = write_concerns(mongo, databases)
        assert any(name.endswith("coordinator") for name in concerns)
        assert set().union(*concerns.values()) == {'{"j": true, "w": "majority"}'}
        assert sorted(index for index, _ in ledger.starts()) == [0, 1, 2, 3]
        assert sorted(path.read_text() for path in lasting.fetch(tmp_path / "out")) == ["0\n", "1\n", "2\n", "3\n"]

        # The gateway's new lease was declared while the node was away.
        leases = quorum_queues(cluster).keys() - old_queues.keys()
        assert leases
        assert {len(queue["members"]) for queue in quorum_queues(cluster).values()} == {len(NODES)}
        listed = {queue["name"]: queue for queue in Rest(grid.url, grid.token).json("GET", "/queues")}
        assert listed[topology.PARKED_QUEUE]["messages"] == 0
        assert "leaderless" not in "".join(map(grid.log, before))

        cluster.revive()
        wait_until(lambda: all(len(each["online"]) == len(NODES) for each in quorum_queues(cluster).values()), 60)
