import ipaddress

import aio_pika
import psutil
import pymongo
import pytest

from idlegrid_local.services import SERVICES
from tests.support.processes import command_of
from tests.support.servers import Servers, stopped_afterwards
from tests.support.waiting import wait_until


def family(servers):
    roots = [psutil.Process(process.pid) for process in servers.supervision.running().values()]
    return {member for root in roots for member in [root, *root.children(recursive=True)]}


async def test_each_test_has_its_own_corner_of_the_broker(servers, backends):
    with servers.backends() as other:
        async with await aio_pika.connect(backends.amqp_url) as mine, await aio_pika.connect(other.amqp_url) as theirs:
            await (await mine.channel()).declare_queue("only-mine", durable=True)
            with pytest.raises(aio_pika.exceptions.ChannelNotFoundEntity):
                await (await theirs.channel()).declare_queue("only-mine", passive=True)


@pytest.mark.parametrize("login", ["guest:guest", "idlegrid:wrong"])
async def test_the_broker_needs_its_password(servers, login):
    with pytest.raises(aio_pika.exceptions.AMQPError, match="ACCESS_REFUSED"):
        await aio_pika.connect(f"amqp://{login}@127.0.0.1:{servers.rabbitmq.port}/")


def test_the_broker_has_no_guest(servers):
    users = {user["name"] for user in servers.manage("GET", "users")}
    assert users == {"idlegrid", *(f"idlegrid-{service}" for service in SERVICES)}


def test_the_database_needs_its_password(servers, backends):
    with pymongo.MongoClient(backends.mongo_url) as owner:
        assert owner[backends.database].things.insert_one({}).acknowledged
    with pymongo.MongoClient("127.0.0.1", servers.mongodb.port) as stranger:
        with pytest.raises(pymongo.errors.OperationFailure, match="requires authentication"):
            stranger[backends.database].things.find_one()
        with pytest.raises(pymongo.errors.OperationFailure, match="requires authentication"):
            stranger.admin.command("createUser", "second", pwd="x", roles=["root"])


def test_making_the_first_user_twice_is_harmless(servers):
    assert servers.mongodb.ensure_user() is None
    assert len(servers.mongo.admin.command("usersInfo")["users"]) == 1


def test_the_servers_listen_only_on_loopback(servers):
    listening = [c.laddr for member in family(servers) for c in member.net_connections() if c.status == "LISTEN"]
    broker = servers.rabbitmq
    ports = {broker.port, broker.distribution_port, broker.epmd_port, broker.management_port, servers.mongodb.port}
    assert {address.port for address in listening} == ports
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in listening)


def test_no_password_shows_in_a_command_line_or_a_log(servers):
    shown = " ".join(word for member in family(servers) for word in command_of(member))
    shown += "".join(servers.supervision.roster.log(name).read_text() for name in ("rabbitmq", "mongodb"))
    assert "mongod" in shown
    assert servers.rabbitmq.password not in shown
    assert servers.mongodb.password not in shown


@pytest.mark.slow
async def test_a_broker_whose_first_start_was_interrupted_still_gets_its_user(tmp_path):
    own = Servers(tmp_path / "zoë o'neil")
    log = own.supervision.roster.log("rabbitmq")
    with stopped_afterwards(own.supervision):
        own.supervision.apply(own.rabbitmq.prepare())
        wait_until(
            lambda: log.exists() and "Starting message stores" in log.read_text(), 90, "the broker to be half set up"
        )
        own.supervision.stop()
        own.supervision.apply(own.rabbitmq.prepare())
        own.supervision.wait(own.rabbitmq.obstacle, timeout=90)
        async with await aio_pika.connect(own.rabbitmq.url()) as connection:
            assert not (await connection.channel()).is_closed
