import msgspec
import pytest

from idlegrid_model.ads import job_party
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.guests import MAX_HOPS, hosted_shape, screened
from idlegrid_model.shapes import SPARE_PRIORITY, Guest, Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.tokens import Caller, Role

USER, ADMIN = Caller("faraway", Role.USER), Caller("admin", Role.ADMIN)
ADA = Guest("ada", flocked=True)


def shape(guest=ADA, **fields):
    return Shape("ada", guest=guest, **fields)


def test_what_means_something_only_at_home_is_left_out():
    at_home = {"shunned": ("a",), "quorum": 2, "voters": ("b",), "reservation": "r1", "application": 3, "groups": ()}
    claimed = Guest("ada", ("staff",), flocked=True)
    hosted = hosted_shape(shape(claimed, cpus=2, volunteers=True, priority=SPARE_PRIORITY, **at_home), USER)
    assert hosted == Shape("faraway", SPARE_PRIORITY + 1, cpus=2, flocks=False, guest=ADA)


def test_a_parent_keeps_its_jobs_from_the_workers_that_it_suspects():
    assert hosted_shape(shape(Guest("ada"), shunned=("pc",)), ADMIN).shunned == ("pc",)


@pytest.mark.parametrize("guest", [Guest("admin"), Guest("ada", flocked=True, sponsor="admin")])
def test_only_an_administrator_brings_jobs_under_the_hosts_names(guest):
    assert hosted_shape(shape(guest), ADMIN).guest == guest
    with pytest.raises(ForbiddenError):
        hosted_shape(shape(guest), USER)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (shape(None), "whose guest"),
        (shape(Guest("ada", flocked=True, hops=MAX_HOPS + 1)), "bridges"),
        (shape(Guest("a\nb", flocked=True)), "not a user's name"),
        (shape(Guest("ada", ("No good",))), "not a group's name"),
        (shape(cpus=0), "cpus"),
        (shape(memory=-1), "memory"),
        (shape(disk=10**30), "disk"),
        (shape(timeout=float("nan")), "timeout"),
        (shape(platforms=("x",) * 100), "platforms"),
        (shape(requirements="Cpus >"), "requirements"),
        (shape(rank="nosuch(1)"), "no function"),
        (shape(requirements="1 + " * 100_000 + "1"), "characters"),
        (shape(attr=(("Guest", "false"),)), "the grid sets"),
        (shape(attr=(("A", "("), ("A", "1"))), "twice"),
        (shape(needs_fuse=True), "its own grid"),
    ],
)
def test_a_wrong_shape_is_refused_and_the_rest_go_on(wrong, words):
    with pytest.raises(InvalidError, match=words):
        hosted_shape(wrong, ADMIN)
    passed, (room,) = screened([(1, wrong, 1), (2, shape(), -5)], ADMIN)
    assert [(key, count) for key, _, count in passed] == [(2, 0)]
    assert msgspec.convert(msgspec.to_builtins(room), type(room)).obstacle is Obstacle.REFUSED


def test_a_query_reads_only_so_much():
    long = [(key, shape(requirements=f'Name != "{key:060000}"'), 1) for key in range(20)]
    passed, put_off = screened(long, USER)
    assert (len(passed), {each.obstacle for each in put_off}) == (5, {Obstacle.BUSY})


@pytest.mark.parametrize("fields", [{"platforms": ()}, {"platforms": ('"',)}, {"checkpoint_platform": '")\\'}])
def test_odd_text_that_passes_can_be_matched(fields):
    assert job_party(hosted_shape(shape(**fields), USER)).clauses
