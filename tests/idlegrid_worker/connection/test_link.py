import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.protocol import Ad, Hello
from idlegrid_model.tokens import parse_token
from idlegrid_worker.connection import link
from idlegrid_worker.connection.dialling import first_to_answer
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.web import new_session, proxy_for
from idlegrid_worker.decisions.state import WorkerState
from tests.support.waiting import wait_until_async


class Mute:
    """Says hello and no more, so that the gateway has nothing to answer."""

    def hello(self, connection):
        capacity, inventory = WorkerState(1, 1).greeting(0)
        ad = Ad(name="pc", platform="linux-x86_64", version="1", cpus=1, memory=1, has_bash=True)
        return Hello(protocol=1, session="0" * 16, connection=connection, ad=ad, capacity=capacity, inventory=inventory)

    def on_frame(self, frame):
        pass

    def on_disconnect(self):
        pass


def new_link(http, scripted):
    return link.Link(http, scripted.url, Identity(None, "pc", scripted.url, parse_token(scripted.token)), Mute())


async def test_a_silent_socket_is_given_up_and_dialled_again(scripted, monkeypatch):
    monkeypatch.setattr(link, "SILENCE", 0.05)
    async with new_session() as http:
        dialling = asyncio.create_task(new_link(http, scripted).run())
        await wait_until_async(lambda: len(scripted.sent(Hello)) >= 3)
        dialling.cancel()
        await asyncio.wait([dialling])
    assert [hello.connection for hello in scripted.sent(Hello)][:3] == [1, 2, 3]


async def test_an_address_is_dialled_many_times_at_once_only_after_silence(scripted, monkeypatch):
    agains = []

    async def dial(*arguments, again):
        agains.append(again)
        if len(agains) == 2:
            raise ConnectionError
        return await first_to_answer(*arguments, again=again)

    monkeypatch.setattr(link, "SILENCE", 0.05)
    monkeypatch.setattr(link, "first_to_answer", dial)
    async with new_session() as http:
        dialling = asyncio.create_task(new_link(http, scripted).run())
        await wait_until_async(lambda: len(agains) >= 3)
        dialling.cancel()
        await asyncio.wait([dialling])
    assert agains[:3] == [False, True, False]


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://outside.invalid/a", "http://secure.invalid:3128"),
        ("http://outside.invalid/a", "http://plain.invalid"),
        ("http://grid.lab.invalid:8080", None),
        ("http://localhost:8080", None),
        ("http://[::1]:8080", None),
    ],
)
def test_proxy_variables_apply_except_to_this_machine(monkeypatch, url, proxy):
    monkeypatch.setenv("https_proxy", "secure.invalid:3128")
    monkeypatch.setenv("http_proxy", "http://plain.invalid")
    monkeypatch.setenv("no_proxy", ".lab.invalid")
    assert proxy_for(url) == proxy


@given(st.integers(0, 10**6), st.floats(0, 1e6), st.floats(0, 1))
def test_redials_are_quick_at_first_and_never_far_apart(failures, offline_for, chance):
    pause = link.redial_pause(failures, offline_for, chance)
    assert 0 < pause <= (0.1 if failures == 0 else 3 if offline_for < 60 else 20)
