import asyncio
import socket
from contextlib import AsyncExitStack
from urllib.parse import quote

import pytest
from aiormq.base import FutureStore
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.dialling import broker_errors, dial

words = st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda word: word.strip("./"))


def test_each_node_gets_the_credentials_the_virtual_host_and_the_options():
    brokers = Brokers.parse("amqps://me:a,b@one:5671,[::1]:99,three/%2F?cafile=ca.pem")
    assert [(node.host, node.port) for node in brokers.nodes] == [("one", 5671), ("::1", 99), ("three", None)]
    assert {(node.user, node.password, node.query["cafile"]) for node in brokers.nodes} == {("me", "a,b", "ca.pem")}
    assert brokers.vhost == "/"
    assert "a,b" not in repr(brokers)


@given(words, words, st.from_regex(r"[\w @,]+", fullmatch=True))
def test_any_credentials_come_back_as_they_were(user, password, vhost):
    brokers = Brokers.parse(f"amqp://{quote(user, safe='')}:{quote(password, safe='')}@a:1,b:2/{quote(vhost)}")
    assert (brokers.user, brokers.password, brokers.vhost) == (user, password, vhost)


@pytest.mark.parametrize(
    "url",
    ["a:1", "amqp://", "amqp://u:hunter2@a:1,/", "amqp://u:hunter2@a:x/", "amqp://u:hunter2/x@a/", "amqp://a:1, b:2"],
)
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(InvalidError, match="IDLEGRID_AMQP_URL must look like") as refusal:
        Brokers.parse(url)
    assert "hunter2" not in str(refusal.value)


async def test_a_node_that_refuses_is_passed_over_and_the_others_share_the_services(backends):
    live = Brokers.parse(backends.amqp_url).nodes[0]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead, alias = live.with_port(closed.getsockname()[1]), live.with_host("localhost")
        async with AsyncExitStack() as stack:
            chosen = {(await dial(stack, Brokers((dead, live, alias)), "test"))[0] for _ in range(25)}
            assert chosen == {live, alias}
            with pytest.raises(UnavailableError, match=f"127.0.0.1:{dead.port}"):
                await dial(stack, Brokers((dead,)), "test")


async def test_only_a_real_cancellation_passes_for_one():
    with pytest.raises(UnavailableError), broker_errors():
        raise asyncio.CancelledError

    async def handshake():
        with broker_errors():
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                raise ConnectionError from None

    task = asyncio.create_task(handshake())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_a_channel_that_closes_with_no_reason_is_an_outage_but_our_own_mistake_is_not():
    futures = FutureStore(asyncio.get_running_loop())
    publishing = futures.create_future()
    await futures.reject_all(None)
    with pytest.raises(UnavailableError), broker_errors():
        await publishing
    with pytest.raises(KeyError), broker_errors():
        raise KeyError
