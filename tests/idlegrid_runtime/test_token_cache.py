"""What one token's changes cost the checking of others."""

from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request

from idlegrid_api import gate
from idlegrid_model.identities import TokensChanged
from idlegrid_model.tokens import Caller, Credential, Role
from idlegrid_runtime.auth import Authenticator


class Registry:
    """Vouches for every token. The events in `meanwhile` come while answers are on their way, one for each."""

    def __init__(self):
        self.questions, self.meanwhile, directory = 0, [], SimpleNamespace(listeners=[])
        self.authenticator = Authenticator(self, directory, SimpleNamespace(derive=lambda *_: b""))
        (self.announce,) = directory.listeners
        self.announce(TokensChanged(1))

    async def ask(self, route, request, patience):
        self.questions += 1
        if self.meanwhile:
            self.announce(self.meanwhile.pop())
        return {digest: Credential(Caller("ada", Role.USER), digest) for digest in request.digests}


@pytest.mark.parametrize(
    ("event", "questions"),
    [(TokensChanged(2, ["b"]), 1), (TokensChanged(2, ["a"]), 2), (TokensChanged(3, ["b"]), 2), (TokensChanged(2), 2)],
)
async def test_a_question_is_repeated_only_if_a_change_may_concern_it(event, questions):
    (registry := Registry()).meanwhile.append(event)
    await registry.authenticator.check("a")
    assert registry.questions == questions


async def test_a_changed_token_leaves_the_cache_and_others_stay():
    authenticator = (registry := Registry()).authenticator
    for digest in "abc":
        await authenticator.check(digest)
    registry.announce(TokensChanged(2, ["a"]))
    authenticator.forget(["b"])
    await authenticator.check("c")
    assert (list(authenticator._cache), registry.questions) == (["c"], 3)


async def test_the_gate_remembers_only_so_many_tokens(monkeypatch):
    monkeypatch.setattr(gate, "MOST_KNOWN", 3)
    door = gate.Gate(Registry().authenticator, 1000, "bootstrap")
    for number in range(10):
        await door.admit(make_mocked_request("GET", "/", {"Authorization": f"Bearer token-{number}"}))
    assert len(door._known) == 3
