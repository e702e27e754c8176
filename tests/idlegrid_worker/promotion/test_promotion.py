"""A master's and a recruit's own decisions."""

import asyncio
import math
import socket
import sys
from ipaddress import ip_interface
from types import SimpleNamespace

import pytest

from idlegrid_model.errors import UnavailableError
from idlegrid_model.promotions import Charter, NewRecruit, Seat
from idlegrid_model.protocol import Withheld
from idlegrid_model.states import Reason, WorkerState
from idlegrid_model.timing import TICK
from idlegrid_worker.cli.options import Options
from idlegrid_worker.cli.plan import check
from idlegrid_worker.jobs import Interruption
from idlegrid_worker.machine.interfaces import host_id
from idlegrid_worker.machine.subnets import Subnets
from idlegrid_worker.owner.stance import Jobs, Stance
from idlegrid_worker.peers.options import PeerOptions
from idlegrid_worker.promotion import keeper_control
from idlegrid_worker.promotion.course import OwnerPatience, destination
from idlegrid_worker.promotion.membership import obstacle_to
from idlegrid_worker.promotion.own_grid import choose_address
from idlegrid_worker.promotion.roster import STRUCK_OFF_AFTER, KnownRoster
from tests.support.sim import START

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
    roll, now = KnownRoster(), 0.0
    roll.hear({"pc": PC}, now)
    while now < STRUCK_OFF_AFTER:
        roll.hear({}, now := now + TICK)
        assert roll.recruits == {"pc": PC}
    roll.hear({}, now + TICK)
    assert roll.recruits == {}


def test_an_outage_of_the_root_strikes_nobody_off():
    roll = KnownRoster()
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


@pytest.mark.parametrize(
    ("policy", "options", "may_lead", "may_follow"),
    [
        ("base: desktop", {}, False, True),
        ("base: desktop", {"sandbox": "none"}, False, False),
        ("base: dedicated", {"sandbox": "none"}, False, True),
        ("base: dedicated", {"only_user": "admin"}, False, False),
        ("recruitment: yes", {"sandbox": "none", "only_user": "ada"}, False, True),
        ("promotion: yes\nrecruitment: no", {}, True, False),
        ("promotion: yes", {"mpi_address": "none"}, False, True),
    ],
)
def test_what_an_owner_has_consented_to(tmp_path, policy, options, may_lead, may_follow):
    (file := tmp_path / "policy").write_text(policy)
    joining = {"join": "idlegrid-" + "a" * 48, "url": "http://127.0.0.1:1", "gpus": 0}
    attributes = check(Options(policy=str(file), **joining, **options)).ad.attributes
    assert (attributes["AllowsPromotion"], attributes["AllowsRecruitment"]) == (may_lead, may_follow)


IN_USE = Withheld(WorkerState.OWNER, "in use")
FREE, TAKEN, SUSPENDING = Stance(), Stance(IN_USE), Stance(IN_USE, Jobs.SUSPEND)
EVICTING = Stance(IN_USE, eviction=Interruption(Reason.OWNER_RETURNED, ""))


@pytest.mark.parametrize(
    ("evict_after", "history", "yields"),
    [
        (600, [(0, FREE, False), (599, TAKEN, False)], False),
        (600, [(0, FREE, False), (601, TAKEN, False)], True),
        (600, [(0, FREE, True), (300, SUSPENDING, True), (601, SUSPENDING, True)], True),
        (600, [(0, FREE, True), (601, TAKEN, True)], False),
        (600, [(0, FREE, True), (1, EVICTING, True), (2, TAKEN, False)], True),
        (600, [(0, EVICTING, True), (1, FREE, False)], False),
        (600, [(0, TAKEN, False)], True),
        (math.inf, [(0, TAKEN, False)], False),
    ],
)
def test_a_masters_grid_gives_way_to_the_owner_when_a_job_would(evict_after, history, yields):
    patience = OwnerPatience(evict_after)
    for now, stance, has_jobs in history:
        patience.observe(stance, now, has_jobs=has_jobs)
    assert patience.objection == ("in use" if yields else None)


async def test_a_keeper_that_is_stuck_does_not_hold_up_a_demotion(monkeypatch, tmp_path):
    def stuck_keeper(_, streams):
        return asyncio.create_subprocess_exec(
            sys.executable, "-c", "import time; time.sleep(90)", stdin=streams, stdout=streams
        )

    monkeypatch.setattr(keeper_control, "_start_keeper", stuck_keeper)
    monkeypatch.setattr(keeper_control, "_KILLED_AFTER", 0)
    ad = SimpleNamespace(name="hub", only_user=None, attributes={"AllowsPromotion": True})
    settings = SimpleNamespace(ad=ad, url="", peers=PeerOptions(), folder=SimpleNamespace(own_grid=tmp_path / "none"))
    has_started = asyncio.Event()
    master = keeper_control.KeeperControl(settings, asyncio.create_task, has_started.set)
    master.on_charter(Charter(by="admin", since=START))
    master.review(None)
    await has_started.wait()
    await master.end()
    assert master.reign() is None
