"""What can be run of the pages about Compose, Kubernetes and one's own servers."""

import json
import stat
from contextlib import suppress

import pymongo
import pytest
import urllib3

from idlegrid_local.ports import pick_ports
from idlegrid_local.processes import inheritable_env
from tests.support.manual import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CERTIFICATES = ("tls/authority/ca.pem", "tls/rabbitmq/rabbitmq.pem", "tls/mongodb/mongodb.pem")


def clone_into(folder):
    for name in ("Makefile", "infra"):
        (folder / name).symlink_to(ROOT / name)


def is_alive(port):
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", f"http://127.0.0.1:{port}/healthz", timeout=30).status == 200


def test_deployment(read, backends):
    page = read("docs/deployment.md", inheritable_env())
    clone_into(page.folder)
    page.run("make .env")
    assert "IDLEGRID_BOOTSTRAP_TOKEN=" in (page.folder / ".env").read_text()

    port = pick_ports(["scheduler"])["scheduler"]
    page.stand_ins = {"amqp://USER:PASSWORD@HOST/VHOST": backends.amqp_url, "8083": port}
    page.start("serve")
    wait_until(lambda: is_alive(port), 120)


def test_cluster(read):
    page = read("docs/cluster.md", inheritable_env())
    clone_into(page.folder)
    page.run_rest()
    secrets = page.folder / "secrets.env"
    assert "IDLEGRID_BOOTSTRAP_TOKEN=" in secrets.read_text()
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o600
    assert all((page.folder / name).exists() for name in CERTIFICATES)


def test_servers(read, servers):
    page = read("docs/servers.md", inheritable_env())
    page.stand_ins = {"mongodb://root:PASSWORD@db:27017/?authSource=admin": servers.mongodb.url()}
    page.run_rest()

    users = json.loads((page.folder / "definitions.json").read_text())["users"]
    assert len(users) == 5 and "idlegrid-worker-gateway" in {user["name"] for user in users}
    assert all((page.folder / name).exists() for name in CERTIFICATES)
    password = page.type("printf $MONGODB_PASSWORD_COORDINATOR").stdout
    login = {"username": "idlegrid-coordinator", "password": password}
    with pymongo.MongoClient("127.0.0.1", servers.mongodb.port, **login) as coordinator:
        assert coordinator.idlegrid_coordinator.list_collection_names() == []
        with pytest.raises(pymongo.errors.OperationFailure, match="not authorized"):
            coordinator.idlegrid_warehouse_main.files.find_one()
    for user in ("idlegrid-coordinator", "idlegrid-warehouse"):
        servers.mongo.admin.command("dropUser", user)
