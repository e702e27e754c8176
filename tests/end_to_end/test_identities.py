"""Tokens and machines on a real grid."""

import asyncio
import hashlib
import os
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
import urllib3

from idlegrid import ConflictError, ForbiddenError, Grid, UnauthorizedError
from idlegrid_model.passes import PASS_BYTES, subjects_of
from idlegrid_model.platforms import this_platform
from idlegrid_model.protocol import (
    PROTOCOL_VERSION,
    Ad,
    Assignment,
    Capacity,
    Hello,
    Inventory,
    SignUrls,
    Urls,
    Welcome,
)
from idlegrid_model.tokens import parse_token
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.link import Link
from tests.support.grid import IDLEGRID, new_name, running_grid
from tests.support.tampering import change_database
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def grid(servers, tmp_path_factory):
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0, scale={"api": 2}) as running:
        yield running


@pytest.fixture
def admin(grid):
    with Grid(grid.url, grid.token) as client:
        yield client


def get(url, token, path, **options):
    headers = {"Authorization": f"Bearer {token}"}
    return urllib3.request("GET", f"{url}/api/v1{path}", headers=headers, timeout=60, retries=False, **options)


def online(admin):
    return {each.name: each for each in admin.workers() if each.state != "offline"}


def test_a_mistyped_user_is_removed_with_its_settings(grid, admin):
    admin.admin.set_user(name := new_name("adda"), groups=["staff"])
    wait_until(lambda: name in [each.name for each in admin.admin.users()])
    assert "removed the settings" in grid.cli("user", "remove", name).stdout
    wait_until(lambda: name not in [each.name for each in admin.admin.users()])
    assert "has a token or settings" in grid.cli("user", "remove", name, check=False).stderr


def test_a_user_is_added_listed_and_removed(grid, admin):
    name = new_name("ada")
    added = grid.json("user", "add", name, "--expires", "1h")
    assert added["name"] == name and added["expires"] > added["created"]
    assert Grid(grid.url, added["token"]).info().user == name
    assert name in [each.name for each in admin.admin.users()]
    with pytest.raises(ConflictError, match="exists"):
        admin.admin.add_user(name)
    assert f"did you mean {name!r}" in grid.cli("token", "create", "--role=user", f"--user={name}x").stderr
    leaked = admin.create_token("user", user=name)
    assert grid.json("token", "revoke", leaked.token)["id"] == leaked.id
    admin.admin.set_group(group := new_name("lab"), administrators=[name])
    assert "revoked 1 token" in grid.cli("user", "remove", name).stdout
    wait_until(lambda: {get(grid.url_of(api), added["token"], "/info").status for api in ("api", "api-2")} == {401})
    assert admin.admin.set_group(group).administrators == []
    assert "remove_user" in [each.action for each in admin.admin.audit(user=name)]


@pytest.mark.parametrize("expires", [None, "3s"])
def test_a_stream_and_a_wait_end_with_their_token_on_another_replica_too(grid, admin, expires):
    lasting = admin.admin.add_user(new_name("ada"))
    application = Grid(grid.url, lasting.token).submit(["true"], requirements="false")
    issued = admin.create_token("user", user=lasting.name, expires=expires)
    stream = get(grid.url_of("api-2"), issued.token, "/events", preload_content=False)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(get, grid.url_of("api-2"), issued.token, f"/applications/{application.id}?wait=50")
        if expires is None:
            Grid(grid.url_of("api"), grid.token).revoke_token(issued.id)
        assert waiting.result().status == 401
    assert stream.status == 200
    with pytest.raises(urllib3.exceptions.ProtocolError):
        stream.read()
    application.cancel()


def test_machines_enrol_outlive_their_join_token_and_are_revoked_alone(grid, admin):
    join = admin.create_token("worker")
    kept, lost = (grid.start_worker(name, "--join", join.token) for name in ("kept", "lost"))
    wait_until(lambda: online(admin).keys() == {"kept", "lost"})

    twin = grid.start_worker("twin", "--join", join.token, "--name", "kept")
    assert twin.wait(60) == 3 and "another machine has enrolled as 'kept'" in grid.log("twin")
    assert "can still enrol" in grid.cli("machine", "revoke", "lost").stderr
    assert lost.wait(60) == 3 and "this machine was revoked" in grid.log("lost")
    assert grid.start_worker("lost", "--join", join.token).wait(60) == 3
    assert [(each["name"], each["join_token"]) for each in grid.json("machine", "list")] == [("kept", join.id)]

    admin.revoke_token(join.id)
    kept.terminate()
    kept.wait(60)
    wait_until(lambda: not online(admin))
    options = [
        "--name",
        "kept",
        "--dir",
        grid.home / "extra-workers/kept",
        "--policy",
        "dedicated",
        "--sandbox",
        "none",
    ]
    with subprocess.Popen([IDLEGRID, "worker", "start", *options], env=grid.env, stderr=subprocess.DEVNULL) as alone:
        try:
            grid.start_worker("lost", "--join", admin.create_token("worker").token)
            wait_until(lambda: online(admin).keys() == {"kept", "lost"})
        finally:
            alone.terminate()


def test_a_groups_administrator_makes_join_tokens_that_bind_machines_to_it(grid, admin):
    manager = Grid(grid.url_of("api"), admin.admin.add_user("manager").token)
    with pytest.raises(ForbiddenError):
        manager.create_token("worker", group="lab")
    Grid(grid.url_of("api"), grid.token).admin.set_group("lab", administrators=["manager"])
    for role, options in (("worker", {}), ("worker", {"group": "office"}), ("admin", {"group": "lab"})):
        with pytest.raises(ForbiddenError):
            manager.create_token(role, **options)
    token = manager.create_token("worker", group="lab").token
    stray, bound = (grid.start_worker(name, "--join", token, *more) for name, *more in [("x", "--group", "y"), ("z",)])
    assert stray.wait(60) == 3 and "for the group lab" in grid.log("x")
    wait_until(lambda: "z" in online(admin) and online(admin)["z"].group == "lab")
    assert [each.name for each in manager.admin.machines()] == ["z"]
    manager.admin.revoke_machine("z")
    assert bound.wait(60) == 3
    with pytest.raises(UnauthorizedError):
        Grid(grid.url, token).login()


class Nosy:
    """A worker that runs nothing, and asks for whatever URLs it likes."""

    def __init__(self, http, grid, name):
        self.name, self.frames = name, asyncio.Queue()
        self.link = Link(
            http, grid.worker_url, Identity(None, name, grid.worker_url, parse_token(grid.join_token)), self
        )

    def hello(self, connection):
        ad = Ad(name=self.name, platform=this_platform(), version="0", cpus=1, memory=1 << 30, has_bash=True)
        state = {"capacity": Capacity(version=1, free_cpus=1, free_memory=1 << 30), "inventory": Inventory(version=1)}
        return Hello(protocol=PROTOCOL_VERSION, session=secrets.token_hex(16), connection=connection, ad=ad, **state)

    def on_frame(self, frame):
        self.frames.put_nowait(frame)

    def on_disconnect(self):
        pass

    async def next(self, kind):
        while not isinstance(frame := await asyncio.wait_for(self.frames.get(), 60), kind):
            pass
        return frame

    async def ask(self, passes, **wanted):
        self.link.send(SignUrls(request=1, passes=passes, **wanted))
        urls = await self.next(Urls)
        return {*urls.downloads, *urls.uploads, *urls.logs}


async def test_a_worker_gets_urls_only_for_its_own_jobs(grid, admin, tmp_path):
    hashes = {}
    for name in ("given", "private"):
        (tmp_path / name).write_bytes(data := os.urandom(16))
        hashes[name] = hashlib.sha256(data).hexdigest()
    admin.submit(["true"], inputs=[tmp_path / "private"], requirements="false")
    application = admin.submit(["true"], inputs=[tmp_path / "given"], requirements='Name == "assigned"')
    own_log, other_log = (f"{application.id}-{job}-1.stderr" for job in (0, 1))
    async with aiohttp.ClientSession() as http:
        assigned, onlooker = Nosy(http, grid, "assigned"), Nosy(http, grid, "onlooker")
        links = [asyncio.create_task(each.link.run()) for each in (assigned, onlooker)]
        await onlooker.next(Welcome)
        frame = await assigned.next(Assignment)
        passes = {each: frame.passes[at * PASS_BYTES :][:PASS_BYTES] for at, each in enumerate(subjects_of(frame))}
        passes |= dict.fromkeys([hashes["private"], "other/"], passes[hashes["given"]])
        wanted = {"downloads": list(hashes.values()), "uploads": ["0" * 64], "logs": [own_log, other_log]}
        assert await assigned.ask(passes, owner="admin", **wanted) == {hashes["given"], "0" * 64, own_log}
        assert await assigned.ask(passes, owner="other", **wanted) == {hashes["given"]}
        assert await onlooker.ask(passes, owner="admin", **wanted) == set()
        for link in links:
            link.cancel()
        await asyncio.wait(links)
    application.cancel()


def test_a_token_whose_record_is_given_to_another_user_proves_nothing(grid, servers, admin):
    thief, victim = (admin.admin.add_user(new_name("user")) for _ in range(2))
    unused = admin.create_token("user", user=thief.name).token
    change_database(grid, servers, *(f'"user":"{each.name}"'.encode() for each in (thief, victim)))
    wait_until(lambda: get(grid.url, victim.token, "/info").status == 200, 90)
    refusal = wait_until(lambda: (answer := get(grid.url, unused, "/info")).status != 503 and answer, 90)
    assert refusal.status == 401 and b"its record has been changed" in refusal.data
