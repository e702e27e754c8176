"""What real servers, and the services' own bus, let each service's user do. The users are made as an operator would."""

import asyncio
import json
import secrets
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import aio_pika
import pymongo
import pytest
from aiormq.exceptions import ChannelAccessRefused, ChannelLockedResource, ChannelPreconditionFailed
from structlog.testing import capture_logs
from yarl import URL

from idlegrid_local.services import SERVICES
from idlegrid_model import privileges, routes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.identities import GetCertificates, TokensChanged
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Orders, Tick
from idlegrid_model.presence import Presence, WhoIsThere
from idlegrid_model.protocol import Acknowledgement, Terms
from idlegrid_model.requests import ListTokens
from idlegrid_model.storage import FindDeleted
from idlegrid_model.tokens import Caller, Role
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.codec import Codec
from idlegrid_runtime.store import Store
from tests.support.grid import IDLEGRID
from tests.support.waiting import wait_until_async

GRID = routes.partition(GRID_PARTITION)
GRID_INBOX = topology.partition_inbox(GRID_PARTITION)
ADMIN = Caller("admin", Role.ADMIN)
LESSER = ["scheduler", "worker-gateway", "warehouse"]
FORGED = "message from a user that may not send it"


class Users:
    def __init__(self, backends):
        self.backends = backends
        self.passwords = {service: secrets.token_hex(12) for service in SERVICES}

    def name(self, service):
        return f"{self.backends.vhost}-{service}"

    def url(self, service, server="amqp"):
        url = URL(getattr(self.backends, f"{server}_url"))
        return str(url.with_user(self.name(service)).with_password(self.passwords[service]))

    def command(self, server, *options, **env):
        for service, password in self.passwords.items():
            env.setdefault(f"{server}_password_{service}".upper().replace("-", "_"), password)
        command = [IDLEGRID, "servers", server, "--name", self.backends.vhost, *options]
        return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def users(servers):
    with servers.backends() as backends:
        users = Users(backends)
        servers.manage("POST", "definitions", json.loads(users.command("rabbitmq", "--vhost", backends.vhost).stdout))
        yield users
        for service in SERVICES:
            servers.manage("DELETE", f"users/{users.name(service)}")


@pytest.fixture
async def connections(users):
    async with AsyncExitStack() as stack:
        made = {name: await stack.enter_async_context(await aio_pika.connect(users.url(name))) for name in SERVICES}
        channel = await made["coordinator"].channel()
        await channel.queue_delete(GRID_INBOX.name)
        await topology.declare_shared(channel)
        yield made


async def allowed(connections, act):
    """The services that the broker lets do it."""
    found = set()
    for service, connection in connections.items():
        try:
            await act(channel := await connection.channel())
        except (ChannelAccessRefused, ChannelLockedResource):
            continue
        found.add(service)
        await channel.close()
    return found


async def read(name, channel):
    """Returns where the queue's messages arrive."""
    arrivals = asyncio.Queue()
    await (await channel.get_queue(name, ensure=False)).consume(arrivals.put, no_ack=True)
    return arrivals


@asynccontextmanager
async def running(users, service, inbox=None):
    """A bus, and the list of what has reached its handler."""
    bus, heard, listening = Bus(users.url(service), service), [], asyncio.Event()

    async def handle(message):
        heard.append(message)

    async def listen():
        opened = inbox and await bus.open_inbox(inbox)
        listening.set()
        if opened:
            await bus.serve(opened, handle)

    task = asyncio.create_task(bus.run([listen]))
    try:
        await asyncio.wait_for(listening.wait(), 60)
        yield bus, heard
    finally:
        task.cancel()
        await asyncio.wait([task])


async def publish(connection, exchange, key, value, **properties):
    """Past the checks that a bus makes of its own messages."""
    channel = await connection.channel()
    target = await channel.get_exchange(exchange, ensure=False)
    await target.publish(await Codec().encode(value, **properties), key, mandatory=False)
    await channel.close()


def forgeries(logs):
    return [entry["user"] for entry in logs if entry["event"] == FORGED]


async def test_a_queue_is_read_and_deleted_only_by_those_that_need_to(connections):
    warehouse, lease = topology.warehouse_inbox("main"), topology.lease_queue("one")
    await topology.declare(await connections["warehouse"].channel(), warehouse)
    await topology.declare(await connections["worker-gateway"].channel(), lease)
    owners = {plan.name: {"coordinator"} for plan in (GRID_INBOX, *topology.unconsumed_queues())}
    owners |= {"idlegrid.scheduler": {"coordinator", "scheduler"}}
    owners |= {warehouse.name: {"warehouse"}, lease.name: {"worker-gateway"}}

    for name, own in owners.items():
        assert await allowed(connections, partial(read, name)) == own | ({"api"} if "parked" in name else set()), name
        others = {service: connection for service, connection in connections.items() if service not in own}
        assert await allowed(others, lambda channel, name=name: channel.queue_delete(name)) == set(), name


async def test_a_private_queue_is_its_owners_alone(connections):
    private = await topology.declare(await connections["api"].channel(), topology.private_inbox(routes.WATCHERS))
    assert await allowed(connections, partial(read, private.name)) == {"api"}


async def test_no_service_can_listen_in_on_anothers_messages(connections):
    async def bind(exchange, key, channel):
        await (await channel.declare_queue(exclusive=True)).bind(exchange, key)

    for (exchange, key), services in {
        ("idlegrid", "#"): set(),
        ("idlegrid", "*.#"): set(),
        ("idlegrid", "*.everyone"): set(SERVICES),
        ("idlegrid", "*.partition.3"): {"coordinator"},
        ("idlegrid", "*.scheduler"): {"coordinator", "scheduler"},
        ("idlegrid", "*.gateway.#"): {"worker-gateway"},
        ("idlegrid", "*.warehouse.main"): {"warehouse"},
        ("idlegrid", "*.watchers"): {"api"},
        ("idlegrid.dead", "#"): {"coordinator"},
        ("idlegrid.grace.5s", ""): {"coordinator"},
    }.items():
        assert await allowed(connections, partial(bind, exchange, key)) == services, (exchange, key)


async def test_the_broker_and_the_bus_agree_on_whom_each_service_may_address(connections):
    async def send(recipient, channel):
        exchange = await channel.get_exchange(topology.EXCHANGE, ensure=False)
        await exchange.publish(aio_pika.Message(b"", expiration=0), f"fleeting.{recipient}", mandatory=False)

    for recipient, services in {
        "scheduler": {"api", "coordinator", "scheduler", "worker-gateway"},
        "gateway.all": {"coordinator", "scheduler"},
        "warehouse.x": {"api", "coordinator", "warehouse"},
        "warehouses": {"api", "coordinator"},
        "watchers": {"coordinator"},
    }.items():
        assert await allowed(connections, partial(send, recipient)) == services, recipient
        assert {service for service in SERVICES if privileges.may_address(service, recipient)} == services, recipient


async def test_only_the_api_is_believed_about_a_caller(users, connections):
    request, key = ListTokens(ADMIN), topology.routing_key(GRID, fleeting=False)
    with capture_logs() as logs:
        async with running(users, "coordinator", GRID_INBOX) as (_, heard):
            for service in LESSER:
                with pytest.raises(ChannelPreconditionFailed, match="user_id"):
                    await publish(connections[service], topology.EXCHANGE, key, request, user_id=users.name("api"))
                await publish(connections[service], topology.EXCHANGE, key, request, user_id=users.name(service))
                await publish(connections[service], "", GRID_INBOX.name, request)
            await publish(connections["api"], topology.EXCHANGE, key, request, user_id=users.name("api"))
            await wait_until_async(lambda: heard)
    assert heard == [request]
    assert forgeries(logs) == [user for service in LESSER for user in (users.name(service), None)]
    parked = await (await connections["api"].channel()).declare_queue(topology.PARKED_QUEUE, passive=True)
    assert parked.declaration_result.message_count == 0


async def test_an_answer_cannot_be_directed_to_an_inbox(users, connections):
    with capture_logs() as logs:
        async with running(users, "coordinator", GRID_INBOX) as (_, heard):
            for reply_to in ("idlegrid.scheduler", None):
                properties = {"user_id": users.name("warehouse"), "reply_to": reply_to}
                await publish(connections["warehouse"], "", GRID_INBOX.name, FindDeleted({}), **properties)
            await wait_until_async(lambda: heard)
    assert (len(heard), forgeries(logs)) == (1, [users.name("warehouse")])


async def test_an_answer_is_believed_only_from_the_service_that_was_asked(users, connections):
    inbox = await read(GRID_INBOX.name, channel := await connections["coordinator"].channel())
    with capture_logs() as logs:
        async with running(users, "api") as (api, _):
            asking = asyncio.create_task(api.ask(GRID, GetCertificates(["one"]), timeout=60))
            request = await asyncio.wait_for(inbox.get(), 60)
            answer = partial(publish, exchange="", key=request.reply_to, correlation_id=request.correlation_id)
            await answer(connections["warehouse"], value={"one": "forged"}, user_id=users.name("warehouse"))
            await wait_until_async(lambda: forgeries(logs))
            honest = {"one": "genuine"}
            await answer(connections["coordinator"], value=honest, user_id=users.name("coordinator"))
            assert await asking == honest
    await channel.close()


async def test_a_scheduler_sends_workers_only_terms_and_describes_only_itself(users, connections):
    honest = [Orders([("session", Terms())]), Presence(service="scheduler", instance="here", version="1")]
    forged = [
        Orders([("session", Acknowledgement(report=1))]),
        Presence(service="warehouse", instance="here", version="1"),
    ]
    async with running(users, "worker-gateway", topology.private_inbox(routes.GATEWAYS)) as (_, heard):
        for message in (*forged, TokensChanged(1), *honest):
            key = "kept.gateway.all"
            await publish(connections["scheduler"], topology.EXCHANGE, key, message, user_id=users.name("scheduler"))
        await wait_until_async(lambda: honest[-1] in heard)
    assert heard == honest


async def test_a_service_sends_nothing_until_a_coordinator_has_declared_the_queues(users, servers, connections):
    for name in (f"exchanges/{{}}/{topology.DECLARED_EXCHANGE}", f"queues/{{}}/{GRID_INBOX.name}"):
        servers.manage("DELETE", name.format(users.backends.vhost))
    scheduler = Bus(users.url("scheduler"), "scheduler")
    with capture_logs() as logs:
        task = asyncio.create_task(scheduler.run([partial(scheduler.keep_ticking, GRID, 600)]))
        try:
            await wait_until_async(lambda: any("no coordinator has declared" in str(entry) for entry in logs))
            assert not scheduler.connected
            async with running(users, "coordinator", GRID_INBOX) as (_, heard):
                await wait_until_async(lambda: heard == [Tick()])
        finally:
            task.cancel()
            await asyncio.wait([task])


async def test_a_message_that_the_table_lacks_fails_even_under_one_user_for_all():
    bus = Bus("amqp://everyone@nowhere", "warehouse")
    for route, message in ((GRID, ListTokens(ADMIN)), (routes.WATCHERS, WhoIsThere())):
        with pytest.raises(RuntimeError, match="privileges does not let the warehouse send"):
            await bus.send(route, message)
    with pytest.raises(UnavailableError):
        await bus.send(routes.EVERYONE, WhoIsThere())


async def test_each_database_is_its_own_services_alone(users, servers):
    prefix, url = users.backends.database, users.backends.mongo_url
    options = ["--database", prefix, "--warehouse", "a", "--apply"]
    apply = partial(users.command, "mongodb", *options, MONGODB_ADMIN_URL=url)
    stale = apply("--warehouse", "b", MONGODB_PASSWORD_WAREHOUSE="an earlier password")
    try:
        assert (stale.returncode, apply().returncode) == (0, 0)
        reached = {}
        for service in SERVICES:
            for database in ("coordinator", "warehouse_a", "warehouse_b"):
                store = Store(users.url(service, "mongo"), f"{prefix}_{database}")
                try:
                    await store.collection("things").find({})
                    reached[service] = [*reached.get(service, []), database]
                except UnavailableError as error:
                    assert ("does not allow" if service in ("coordinator", "warehouse") else "password") in str(error)
                store.close()
        assert reached == {"coordinator": ["coordinator"], "warehouse": ["warehouse_a"]}
        with pymongo.MongoClient(users.url("warehouse", "mongo")) as warehouse:
            with pytest.raises(pymongo.errors.OperationFailure, match="not authorized"):
                warehouse[f"{prefix}_coordinator"].records.insert_one({})
            with pytest.raises(pymongo.errors.OperationFailure, match="not authorized"):
                warehouse.admin.command("grantRolesToUser", users.name("warehouse"), roles=["root"])
    finally:
        for service in ("coordinator", "warehouse"):
            servers.mongo.admin.command("dropUser", users.name(service))


@pytest.mark.parametrize(
    ("arguments", "env", "said"),
    [
        (["rabbitmq"], {"RABBITMQ_PASSWORD_API": "short"}, "set RABBITMQ_PASSWORD_API to a password"),
        (
            ["mongodb"],
            dict.fromkeys(["MONGODB_PASSWORD_WAREHOUSE", "MONGODB_PASSWORD_COORDINATOR"], "x" * 16),
            "differ",
        ),
        (["mongodb", "--apply"], {}, "needs MONGODB_ADMIN_URL"),
        (["mongodb", "--warehouse", "a.b"], {}, "only letters"),
    ],
)
def test_the_command_says_what_is_wrong(users, arguments, env, said):
    done = users.command(*arguments, **env)
    assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True)
