"""A master's and a recruit's own decisions."""

import socket
from ipaddress import ip_interface
from types import SimpleNamespace

import pytest

from idlegrid_model.errors import UnavailableError
from idlegrid_model.promotions import NewRecruit, Seat
from idlegrid_model.timing import TICK
from idlegrid_worker.interfaces import host_id
from idlegrid_worker.owner.policy import load_policy
from idlegrid_worker.promotion.candidacy import obstacle_to
from idlegrid_worker.promotion.course import destination
from idlegrid_worker.promotion.own_grid import choose_address
from idlegrid_worker.promotion.roll import STRUCK_OFF_AFTER, Roll
from idlegrid_worker.subnets import Subnets

PC = NewRecruit(bytes(32), "0" * 64)
ADDRESSES = {"127.0.0.1/8": "lo", "172.17.0.1/16": "docker0", "192.0.2.7/24": "eth0", "10.1.0.5/24": "eth1"}


def place(name, *, is_admitted=True, is_over=False):
    return SimpleNamespace(name=name, is_admitted=is_admitted, is_over=is_over)


def test_a_worker_stays_where_it_is_until_the_next_master_has_let_it_in():
    here, pending, ready = place("here"), place("next", is_admitted=False), place("next")
    assert destination(here, pending) is here
    assert destination(here, ready) is ready
    assert destination(here, pending, ready) is here
    assert destination(None, pending) is None


def test_a_worker_goes_to_the_root_when_it_has_nowhere_else():
    gone = place("gone", is_over=True)
    assert destination(place("here"), None, None) is None
    assert destination(gone, gone) is None
    assert destination(gone, place("next", is_admitted=False)) is None


def test_a_recruit_is_struck_off_only_after_the_root_has_long_left_it_out():
    roll, now = Roll(), 0.0
    roll.hear({"pc": PC}, now)
    while now < STRUCK_OFF_AFTER:
        roll.hear({}, now := now + TICK)
        assert roll.recruits == {"pc": PC}
    roll.hear({}, now + TICK)
    assert roll.recruits == {}


def test_an_outage_of_the_root_strikes_nobody_off():
    roll = Roll()
    for roster, now in (({"pc": PC}, 0), ({}, 1), ({}, 3600)):
        roll.hear(roster, now)
    assert roll.recruits == {"pc": PC}


@pytest.mark.parametrize(
    ("choice", "towards_root", "chosen"),
    [
        ("any", "10.1.0.5", "10.1.0.5/24"),
        ("any", "127.0.0.1", "127.0.0.1/8"),
        ("any", None, "192.0.2.7/24"),
        ("eth1", "192.0.2.7", "10.1.0.5/24"),
        ("10.0.0.0/8", "127.0.0.1", "10.1.0.5/24"),
    ],
)
def test_a_master_listens_where_its_owner_says_or_else_where_it_reaches_the_root(choice, towards_root, chosen):
    own = {ip_interface(address): name for address, name in ADDRESSES.items()}
    assert str(choose_address(own, choice, towards_root)) == chosen


def test_a_master_never_listens_elsewhere_than_its_owner_says():
    with pytest.raises(UnavailableError, match="--mpi-address, eth9"):
        choose_address({ip_interface("10.1.0.5/24"): "eth1"}, "eth9", "10.1.0.5")


@pytest.mark.parametrize(
    ("address", "host", "cause"),
    [("127.0.0.1/8", "another", "only on its own loopback"), ("no/where", "", "not an address")],
)
def test_a_recruit_does_not_dial_what_cannot_be_its_master(address, host, cause):
    assert cause in obstacle_to(Seat(master="hub", term="0" * 16, address=address, gateway=1, warehouse=1, host=host))


def test_a_port_that_is_shut_is_named():
    with socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        port = shut.getsockname()[1]
        seat = Seat(master="hub", term="0" * 16, address="127.0.0.1/8", gateway=port, warehouse=port, host=host_id())
        assert f"http://127.0.0.1:{port}: " in obstacle_to(seat)


@pytest.mark.parametrize(("url", "is_told"), [("http://127.0.0.1:1", True), ("https://grid.example.org", False)])
def test_loopback_is_a_subnet_only_where_the_grid_is_on_it(url, is_told):
    assert ("127.0.0.0/8" in Subnets(url).attributes(0.0)["Subnets"].split(",")) == is_told


def test_a_desktop_may_be_recruited_but_not_promoted_unless_its_owner_says_otherwise(tmp_path):
    (file := tmp_path / "policy").write_text("promotion: yes\nrecruitment: no\n")
    consents = [(each.promotion, each.recruitment) for each in map(load_policy, ("desktop", "dedicated", str(file)))]
    assert consents == [(False, True), (True, True), (True, False)]
