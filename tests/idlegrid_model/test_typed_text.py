"""Sizes, durations, ids, platforms, tokens and addresses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.addresses import resolve_address
from idlegrid_model.errors import InvalidError, UnauthorizedError
from idlegrid_model.ids import Target, application_id, parse_target, partition_of_application, partition_of_user
from idlegrid_model.platforms import parse_platform
from idlegrid_model.tokens import Token, parse_token
from idlegrid_model.units import format_duration, parse_duration, parse_size


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_size, "512M", 512 << 20),
        (parse_size, "2GB", 2 << 30),
        (parse_size, " 2 GiB ", 2 << 30),
        (parse_size, "1.5k", 1536),
        (parse_size, "10B", 10),
        (parse_duration, "90s", 90),
        (parse_duration, "1h 30m", 5400),
        (parse_duration, "250ms", 0.25),
        (parse_platform, "Darwin-arm64", "macos-aarch64"),
        (parse_platform, "win-64", "windows-x86_64"),
        (parse_target, "17_0", Target(17, job=0)),
        (parse_target, "17:search[0]", Target(17, step="search", index=0)),
    ],
)
def test_usual_spellings_are_read(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize("parse", [parse_size, parse_duration, parse_platform, parse_target])
@pytest.mark.parametrize("text", ["", "-1s", "1,5G", "1h30", "17_", "9" * 5000])
def test_anything_else_is_refused(parse, text):
    with pytest.raises(InvalidError):
        parse(text)


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
def test_a_bare_number_is_refused(parse):
    with pytest.raises(InvalidError, match="a unit"):
        parse("512")


@given(st.integers(0, 10**7))
def test_a_printed_duration_can_be_typed(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@given(st.text(min_size=1), st.integers(1, 10**12))
def test_an_applications_id_leads_to_its_owners_partition(user, serial):
    assert partition_of_application(application_id(partition_of_user(user), serial)) == partition_of_user(user)


@given(st.none() | st.text(min_size=1))
def test_a_token_carries_its_address_and_survives_pasting(url):
    token = Token("idlegrid-0123", url)
    assert parse_token(f" {token}\r\n") == token
    assert token.digest == Token("idlegrid-0123").digest


@pytest.mark.parametrize("text", ["", "two words", "secret.a", "secret.gA", "sécret"])
def test_a_damaged_token_is_refused(text):
    with pytest.raises(UnauthorizedError):
        parse_token(text)


@pytest.mark.parametrize(
    ("reached_at", "address", "url"),
    [
        ("https://grid.example/api/v1", "", "https://grid.example"),
        ("http://grid.example:80", "/warehouse/x", "http://grid.example:80/warehouse/x"),
        ("http://[::1]:8080", ":9000/x", "http://[::1]:9000/x"),
        ("http://[::1]", ":9000", "http://[::1]:9000"),
        ("http://grid.example", "https://files.example/x", "https://files.example/x"),
    ],
)
def test_an_address_is_completed_from_how_the_grid_was_reached(reached_at, address, url):
    assert resolve_address(reached_at, address) == url
