"""The bridge's client, against a host that does just what a test says."""

import asyncio
import itertools
import os
import socket
from collections import defaultdict
from contextlib import nullcontext

import msgspec
import pytest
from aiohttp import web

from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.attestations import result_statement
from idlegrid_model.errors import ForbiddenError, GridError, UnauthorizedError, UnavailableError
from idlegrid_model.files import File
from idlegrid_model.protocol import machine_id
from idlegrid_model.signatures import SignatureError
from idlegrid_model.tokens import Token
from idlegrid_runtime.trust import Trust, UntrustedError
from idlegrid_security.issuing import Issuer
from idlegrid_security.keys import SigningKey, has_signed
from idlegrid_security.master_key import MasterKey
from idlegrid_worker.bridge import host as client
from idlegrid_worker.bridge.cargo import Cargo
from idlegrid_worker.bridge.countersigning import Countersigner
from idlegrid_worker.bridge.guard import host_session
from idlegrid_worker.bridge.host import Host, insist
from idlegrid_worker.bridge.settings import Settings
from idlegrid_worker.connection.courier import Courier
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.web import NETWORK_ERRORS
from tests.idlegrid_worker.bridge.world import assignment, ended

INFO = {"url": "", "console_url": None, "worker_url": "", "version": "1", "user": "ada", "role": "user", "id": "host"}


def machine():
    return Identity.enrolled("away", Token("idlegrid-own"), os.urandom(32))


def settings(url):
    home = {"home_id": "home", "home_url": "", "home_trust": Trust(), "identity": machine()}
    host = {"host_url": url, "host_trust": Trust(), "host_token": Token("idlegrid-user"), "host_id": "host"}
    return Settings(kind="flock", name="away", **home, **host)


def problem(status, detail="no", **headers):
    return web.json_response({"title": "", "status": status, "detail": detail}, status=status, headers=headers)


class Script:
    def __init__(self):
        self.answers, self.bodies = defaultdict(list), defaultdict(list)

    async def answer(self, request):
        """The last answer for a path is given for ever."""
        path = request.path.removeprefix(API_PREFIX)
        self.bodies[path].append(await request.read())
        answer = self.answers[path].pop(0) if len(self.answers[path]) > 1 else self.answers[path][0]
        return answer if isinstance(answer, web.Response) else web.json_response(answer)


@pytest.fixture
async def script(http, serve, monkeypatch):
    monkeypatch.setattr(client, "pauses", lambda *_: itertools.repeat(0))
    made = Script()
    made.host = Host(http, settings(await serve([web.route("*", "/{path:.*}", made.answer)])))
    return made


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (lambda: INFO | {"id": "other"}, UnauthorizedError, "another grid"),
        (lambda: INFO | {"role": "worker"}, UnauthorizedError, "a worker's"),
        (lambda: problem(401, "revoked"), UnauthorizedError, "revoked"),
        (lambda: problem(500), UnavailableError, "no"),
        (lambda: web.Response(status=403, text="a proxy's page"), UnavailableError, "HTTP 403"),
        (lambda: web.Response(text="<html>"), UnavailableError, "does not answer as a grid"),
        (lambda: web.Response(body=b'{"url": "\xff"}'), UnavailableError, "does not answer as a grid"),
        (lambda: web.Response(text='{"a": ' + "[" * 100_000), UnavailableError, "does not answer as a grid"),
        (lambda: web.Response(status=307, headers={"Location": "/elsewhere"}), UnavailableError, "redirection"),
    ],
)
async def test_what_is_not_the_host_is_named(script, answer, error, words):
    script.answers["/info"] = [answer()]
    with pytest.raises(error, match=words):
        await script.host.greet()


async def test_a_post_is_repeated_until_it_is_answered_and_carries_no_pass_for_an_input(script):
    script.answers["/visits"] = [problem(503), problem(429, **{"Retry-After": "0"}), problem(403, "over quota")]
    with pytest.raises(ForbiddenError, match="over quota"):
        await insist(lambda: script.host.post(assignment(1, [0], passes=b"p" * 48), b""))
    (body,) = set(script.bodies["/visits"])
    assert len(script.bodies["/visits"]) == 3 and "passes" not in msgspec.json.decode(body)["assignment"]


async def test_a_host_gets_no_file_but_the_assignments_own(script, http):
    script.answers["/visits"] = [{"id": None, "missing": ["b" * 64]}]
    with pytest.raises(GridError, match="keeps asking"):
        await Cargo(Courier(http), None, script.host).send(assignment(1, [0], inputs=[File("in", "a" * 64, 1)]))
    assert list(script.bodies) == ["/visits"]


@pytest.mark.parametrize(
    "name", ["127.0.0.1", "localhost.", "[::1]", "[::ffff:127.0.0.1]", "[fe80::1]", "0.0.0.0", "["]
)
async def test_a_distant_host_cannot_name_this_machine_as_its_warehouse(http, name):
    courier = Host(http, settings("https://grid.example")).courier
    courier.check("https://files.example/warehouse")
    with pytest.raises(UntrustedError):
        courier.check(f"http://{name}/warehouse")


@pytest.mark.parametrize(("name", "is_reached"), [("files.example", False), ("grid.example", True)])
async def test_only_the_name_that_the_administrator_gave_may_lead_to_this_machine(serve, monkeypatch, name, is_reached):
    async def answer(request):
        return web.Response()

    async def look_up(host, port, **_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    url = (await serve([web.get("/", answer)])).replace("127.0.0.1", name)
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    monkeypatch.setattr("idlegrid_worker.connection.courier.proxy_for", lambda _: None)
    async with host_session("http://grid.example", Trust(plain_http=True)) as http:
        courier = Host(http, settings("http://grid.example")).courier
        with nullcontext() if is_reached else pytest.raises(NETWORK_ERRORS, match="leads to this machine"):
            async with courier.request("GET", url, {}) as response:
                assert response.status == 200


@pytest.mark.parametrize("fault", [None, "changed", "uncertified", "unknown"])
async def test_only_what_a_machine_of_the_host_signed_is_countersigned(script, fault):
    authority, stranger = (Issuer(MasterKey(os.urandom(32).hex()), "machines") for _ in range(2))
    worker, bridge, result = machine(), machine(), ended(0, outputs=[File("out", "a" * 64, 1)])
    attestation, key = worker.attest("given", result), SigningKey(worker.seed).public
    pem = (stranger if fault == "uncertified" else authority).certify_machine(machine_id(key), "w", key)
    script.answers["/signing/authorities"] = [{"users": "", "machines": authority.certificate}]
    script.answers[f"/signing/machines/{machine_id(key)}"] = [problem(404) if fault == "unknown" else {"pem": pem}]
    if fault == "changed":
        result.outputs = []
    signing = Countersigner(script.host, bridge).countersign(attestation, result)
    if fault:
        with pytest.raises(SignatureError):
            await signing
    else:
        statement = result_statement("given", result)
        assert has_signed(SigningKey(bridge.seed).public, "result", statement, (await signing).signature)
