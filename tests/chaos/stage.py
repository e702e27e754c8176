"""The grids of a run, and what is added to them: users, workers, and a second grid."""

import asyncio
import ssl
import sys
import threading
from contextlib import ExitStack

import aio_pika
import urllib3
from msgspec.structs import replace

from idlegrid_local import certificates, rabbitmq, readiness, settings
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.services import SERVICES
from idlegrid_local.supervision import SUPERVISOR
from idlegrid_runtime.topology import PARKED_QUEUE
from tests.chaos.users import User
from tests.support.grid import RunningGrid

_STARTING = threading.Lock()
"""One grid at a time, or a small machine would not have the broker up within `up`'s patience."""

# A grid has TLS only if other machines can reach it. This address is made to pass for such a one.
_TLS_ADDRESS, _is_loopback = "127.0.0.2", settings.is_loopback


class Stage:
    """One grid. Its processes end with the `with` block."""

    def __init__(self, folder, stopping, *, tls):
        self.folder, self.stopping, self._tls = folder, stopping, tls
        self.grid = RunningGrid(folder / "home")
        self.local = self.grid.local
        self.users = []
        self._cleanup = ExitStack()

    def __enter__(self):
        self._cleanup.enter_context(self.grid)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def up(self, replicas, **servers):
        if self._tls:
            settings.is_loopback = lambda address: address != _TLS_ADDRESS and _is_loopback(address)
        # In two steps, so that the broker has the machine to itself for longer.
        with _STARTING:
            self.local.up(workers=0, listen=_TLS_ADDRESS if self._tls else None, **servers)
            self.local.scale(dict.fromkeys(SERVICES, replicas))
        self.admin = self._user(self.grid.token)

    def add_user(self, name):
        return self._user(self.admin.call("POST", "/tokens", {"role": "user", "user": name})["token"])

    def add_worker(self, name, *options):
        """It is started again whenever it dies. Those of `up` would take only the administrator's jobs."""
        command = [
            *(sys.executable, "-P", "-m", "idlegrid_worker", "start", "--url", self.grid.worker_url, "--name", name),
            *("--dir", self.folder / name, "--policy", "dedicated", "--containers", "none", *options),
        ]
        env = {"IDLEGRID_JOIN_TOKEN": self.grid.join_token, "IDLEGRID_HOME": str(self.grid.home)}
        env |= self.local.plan().trust_variables()
        worker = ProcessSpec(name=name, service="worker", command=list(map(str, command)), env=env, layer=2)
        self.local.supervision.apply([*self.local.supervision.plan(), worker])

    def add_grid(self, name):
        """With one of each service. It shares this one's broker and database, which cost most to start."""
        plan = self.local.plan()
        broker = plan.rabbitmq()
        _manage(broker, f"vhosts/{name}")
        _manage(broker, f"permissions/{name}/{rabbitmq.USER}", dict.fromkeys(["configure", "write", "read"], ".*"))
        other = self._cleanup.enter_context(Stage(self.folder / name, self.stopping, tls=self._tls))
        other.up(1, amqp_url=broker.url(name), mongo_url=plan.mongodb().url(name))
        return other

    def victims(self, grid=""):
        """Its processes. Those of a second `grid` are told from the first's by their names."""
        processes = (each for each in self.local.processes() if each.name != SUPERVISOR)
        return [replace(each, name=f"{grid}/{each.name}") if grid else each for each in processes]

    def has_its_workers(self):
        planned = {each.name for each in self.local.supervision.plan() if each.service == "worker"}
        return planned <= {each["name"] for each in self.admin.call("GET", "/workers") if each["state"] != "offline"}

    def is_whole(self):
        is_running = len(self.local.processes()) > len(self.local.supervision.plan())
        return is_running and not readiness.obstacle(self.local.plan())

    def parked(self):
        plan = self.local.plan()
        return asyncio.run(_count_parked(plan.settings.options.amqp_url or plan.rabbitmq().url()))

    def _user(self, token):
        authority = certificates.authority_file(self.local.folder) if self._tls else None
        self.users.append(User(self.grid.url, token, self.stopping, authority))
        return self.users[-1]


def _manage(broker, path, body=None):
    trust = ssl.create_default_context(cafile=broker.certificates.authority) if broker.certificates else None
    headers = urllib3.make_headers(basic_auth=f"{rabbitmq.USER}:{broker.password}")
    with urllib3.PoolManager(ssl_context=trust, timeout=60) as pool:
        response = pool.request("PUT", f"{broker.management_url()}/api/{path}", headers=headers, json=body)
    assert response.status < 300, f"PUT {path}: {response.status} {response.data}"


async def _count_parked(url):
    async with await aio_pika.connect(url) as connection:
        queue = await (await connection.channel()).declare_queue(PARKED_QUEUE, passive=True)
        return queue.declaration_result.message_count
