import os
import stat

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_model.tokens import Token
from idlegrid_model.views import Result
from idlegrid_worker.connection.identity import Identity

URL, JOIN = "https://grid.example.org", Token("join-secret-00000001")
OTHER_URL, OTHER_JOIN = "https://other.example.org", Token("join-secret-00000002")


def key_of(identity):
    return identity.attest("", Result()).machine


@pytest.fixture
def start(tmp_path):
    return lambda given=JOIN, url=URL, name="pc": Identity(str(tmp_path), name, url, given)


@pytest.fixture
def enrolled(start):
    identity = start()
    assert identity.token.secret == JOIN.secret
    identity.on_enrolled()
    return identity


def test_it_is_kept_where_only_its_account_can_read_it_and_without_the_join_token(enrolled, start, tmp_path):
    assert (start().token, key_of(start())) == (
        enrolled.token,
        key_of(enrolled),
    ) and enrolled.token.secret != JOIN.secret
    assert stat.S_IMODE(os.stat(tmp_path / "identity.json").st_mode) == 0o600
    assert JOIN.secret not in (tmp_path / "identity.json").read_text()


def test_its_token_follows_a_grid_that_moves_but_is_not_shown_to_another_grid(enrolled, start):
    assert start(url=OTHER_URL).token.secret == enrolled.token.secret
    elsewhere = start(OTHER_JOIN)
    assert elsewhere.token.secret == OTHER_JOIN.secret
    elsewhere.on_enrolled()
    assert elsewhere.token.secret != enrolled.token.secret and key_of(elsewhere) == key_of(enrolled)


def test_starts_with_wrong_names_and_other_grids_lose_nothing(enrolled, start):
    assert start(OTHER_JOIN._replace(pin="another-authority")).token.secret == OTHER_JOIN.secret
    assert all(key_of(start(name=f"renamed-{number}")) != key_of(enrolled) for number in range(20))
    assert (key_of(start()), start().token) == (key_of(enrolled), enrolled.token)


def test_an_unknown_token_gives_way_to_the_join_token_and_then_they_take_turns(enrolled):
    own = enrolled.token
    assert enrolled.on_unknown() and enrolled.token.secret == JOIN.secret
    assert not enrolled.on_unknown() and enrolled.token == own


def test_a_revoked_machine_enrols_again_only_with_a_join_token_that_it_has_not_run_with(enrolled, start):
    assert not start().on_revoked() and not start(enrolled.token).on_revoked()
    start(OTHER_JOIN).on_enrolled()
    assert not start(OTHER_JOIN).on_revoked()
    again = start(Token("join-secret-00000003"))
    assert again.on_revoked() and key_of(again) != key_of(enrolled)


def test_a_damaged_file_is_named_and_left_alone(start, tmp_path):
    (tmp_path / "identity.json").write_text("{")
    with pytest.raises(InvalidError, match=r"identity\.json"):
        start()
    assert (tmp_path / "identity.json").read_text() == "{"
