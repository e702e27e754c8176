"""Volunteer links and the gateway's door for tabs, with a tab that is played by the test."""

import asyncio

import aiohttp
import pytest

from idlegrid import Grid, InvalidError, NotFoundError
from idlegrid_model.addresses import WORKER_SOCKET_PATH, resolve_address
from idlegrid_model.passes import PASS_BYTES, subjects_of
from idlegrid_model.protocol import Refusal, Urls, Welcome
from idlegrid_model.volunteers import JOB_DISK, VOLUNTEER_SOCKET_PATH, SizedSignUrls, is_volunteer
from tests.support.rest import Rest
from tests.support.waiting import wait_until_async
from tests.support.wasm import PI, build, open_tab, sha256

pytestmark = pytest.mark.slow

COMMAND = ["pi", "1", "1000000"]
ANSWER = b"1 785100 1000000\n"


@pytest.fixture(scope="module")
def client(module_grid, tmp_path_factory):
    with Grid(module_grid.url, module_grid.token) as client:
        client.add_module("pi", build(PI, tmp_path_factory.mktemp("pi")))
        yield client


@pytest.fixture
def link(client):
    return client.admin.create_volunteer_link()


async def name_of(tab):
    await tab.next(Welcome)
    return tab.raw["name"]


async def test_a_tab_and_a_worker_make_a_quorum(module_grid, client, link):
    async with open_tab(module_grid, link.url) as tab:
        name = await name_of(tab)
        application = client.submit(COMMAND, module="pi", volunteers=True)
        await tab.answer(await tab.take_job(), ANSWER)
        await asyncio.to_thread(application.wait, timeout=100)
    [job] = application.jobs()
    assert (job.state, job.stdout()) == ("succeeded", ANSWER)
    assert {each.worker: each.cost > 0 for each in job.attempts} == {"local-1": True, name: False}


async def test_a_job_that_has_not_opted_in_is_told_why_no_tab_takes_it(module_grid, client, link):
    async with open_tab(module_grid, link.url) as tab:
        name = await name_of(tab)
        await wait_until_async(lambda: any(each.name == name and each.state == "idle" for each in client.workers()))
        application = client.submit(COMMAND, module="pi", requirements="IsVolunteer")
        [job] = application.jobs()
        await wait_until_async(lambda: "submitted with --volunteers" in job.why().message)
    application.cancel()


async def test_tabs_at_one_address_are_one_machine_unless_the_link_says_otherwise(module_grid, client, link):
    separate = client.admin.create_volunteer_link(separate_tabs=True)
    names = []
    for url in (link.url, separate.url):
        async with open_tab(module_grid, url) as first, open_tab(module_grid, url) as second:
            names.append({await name_of(first), await name_of(second)})
    [address] = names[0]
    assert is_volunteer(address)
    assert names[1] == {f"{address}-1", f"{address}-2"}


async def test_a_link_that_is_revoked_or_expires_turns_its_tabs_away(module_grid, client, link):
    async with open_tab(module_grid, link.url) as tab:
        await tab.next(Welcome)
        assert link.id in (await asyncio.to_thread(module_grid.cli, "volunteers", "list")).stdout
        await asyncio.to_thread(module_grid.cli, "volunteers", "revoke", link.id)
        refusal = await tab.next(Refusal)
        assert refusal.revoked and "revoked" in refusal.message
    brief = module_grid.json("volunteers", "link", "--expires", "3s")
    for url in (link.url, brief["url"], "#", "#no such token"):
        async with open_tab(module_grid, url) as tab:
            assert "ask for a new one" in (await tab.next(Refusal)).message
    with pytest.raises(NotFoundError):
        client.admin.revoke_volunteer_link(link.id)
    acts = [(each.action, each.subject) for each in client.admin.audit(subject=link.id)]
    assert {("create_volunteer_link", link.id), ("revoke_volunteer_link", link.id)} <= set(acts)


async def test_a_links_token_is_good_for_nothing_else_and_no_other_token_is_a_link(module_grid, link):
    token = link.url.partition("#")[2]
    assert Rest(module_grid.url, token).request("GET", "/info").status == 401
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as http:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await http.ws_connect(module_grid.worker_url + WORKER_SOCKET_PATH)
    for other in (module_grid.token, module_grid.join_token):
        async with open_tab(module_grid, f"#{other}") as tab:
            await tab.next(Refusal)


async def test_pings_do_not_keep_a_socket_that_has_shown_no_link(module_grid):
    url = module_grid.worker_url + VOLUNTEER_SOCKET_PATH
    async with aiohttp.ClientSession() as http, http.ws_connect(url, heartbeat=2) as socket, asyncio.timeout(60):
        assert [message async for message in socket if message.type is not aiohttp.WSMsgType.ERROR] == []


async def test_a_tab_may_upload_only_as_much_as_it_has_declared(module_grid, client, link):
    small, large, unsized, huge = b"small", b"larger than declared", b"unsized", b"huge"
    async with open_tab(module_grid, link.url) as tab:
        application = client.submit(COMMAND, module="pi", volunteers=True)
        assignment = await tab.take_job()
        subjects = enumerate(subjects_of(assignment))
        passes = {subject: assignment.passes[at * PASS_BYTES :][:PASS_BYTES] for at, subject in subjects}
        sizes = {sha256(small): len(small), sha256(large): 3, sha256(huge): JOB_DISK + 1}
        log = f"{assignment.application}-0-{assignment.tasks[0].attempt}.stdout"
        uploads = [sha256(each) for each in (small, large, unsized, huge)]
        await tab.send(SizedSignUrls(request=1, owner="admin", uploads=uploads, logs=[log], sizes=sizes, passes=passes))
        urls = await tab.next(Urls)
        assert urls.refused == {"logs": [log], "uploads": uploads[2:]}
        for content, status in ((small, 201), (large, 413)):
            url = resolve_address(module_grid.worker_url, urls.uploads[sha256(content)])
            async with tab.http.put(url, data=content) as response:
                assert response.status == status
    application.cancel()


def test_a_step_that_no_browser_could_run_is_refused(client):
    with pytest.raises(InvalidError, match="needs a module with a wasm32-wasi build"):
        client.submit(["true"], volunteers=True)
