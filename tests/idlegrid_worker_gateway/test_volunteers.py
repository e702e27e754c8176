"""How a gateway names tabs, what it lets each address take, and what it believes of them."""

from contextlib import ExitStack

import msgspec
import pytest
from msgspec.structs import replace

from idlegrid_model.ads import job_party, worker_party
from idlegrid_model.errors import ForbiddenError, InvalidError, UnavailableError
from idlegrid_model.files import File, Stream
from idlegrid_model.ids import AssignmentId
from idlegrid_model.modules import Build
from idlegrid_model.platforms import WASM
from idlegrid_model.protocol import Assignment, Capacity, Holding, Inventory, Listen, Overflow, Task
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.template import Template
from idlegrid_model.volunteers import JOB_DISK, MOST_JOBS_IN_A_TAB, is_volunteer
from idlegrid_worker_gateway.volunteers import lobby, screening
from idlegrid_worker_gateway.volunteers.lobby import Lobby, Place, client_address
from tests.support.wasm import greeting

NAME = "volunteer-0123456789"
HELLO = screening.hello_for(greeting(), NAME)
FILE = File("pi.wasm", "0" * 64, 1)


def name_of(address, key=b"key"):
    with Lobby(key).entering(address, 0) as place:
        return place.name


def test_an_address_has_one_name_however_it_is_written():
    groups = [
        ["192.0.2.7", "::ffff:192.0.2.7", "192.0.2.7:4711", "2002:c000:207::1", "2001:0:4136:e378:8000:63bf:3fff:fdf8"],
        ["192.0.2.8"],
        ["2001:db8:1::1", "2001:db8:1:ffff::2", "[2001:DB8:1::3]:443"],
        ["2001:db8:2::1"],
        ["", "unknown", "<b>"],
    ]
    names = [{name_of(address) for address in group} for group in groups]
    assert [len(each) for each in names] == [1] * len(groups)
    assert len(set.union(*names)) == len(groups)
    assert all(map(is_volunteer, set.union(*names)))
    assert name_of("192.0.2.7") != name_of("192.0.2.7", b"another grid's")


def test_only_what_the_grids_own_proxies_say_of_an_address_is_believed():
    headers = ["made up, 192.0.2.7", "10.0.0.1"]
    assert [client_address("peer", headers, each) for each in (0, 1, 2, 4)] == ["peer", "10.0.0.1", "192.0.2.7", "peer"]


def test_a_separate_tab_keeps_its_name_and_cannot_choose_anothers():
    place = Place(NAME, seats={"a": f"{NAME}-1"})
    wanted = [None, f"{NAME}-7", f"{NAME}-1", f"{NAME}-999", "volunteer-9876543210-3", "lab-pc"]
    given = [place.name_for("b", each, separate=True).removeprefix(NAME) for each in wanted]
    assert given == ["-2", "-7", "-2", "-2", "-2", "-2"]
    assert place.name_for("a", None, separate=True) == f"{NAME}-1"
    assert place.name_for("b", f"{NAME}-7", separate=False) == NAME


def test_one_address_cannot_take_all_of_a_gateway():
    place = Place(NAME, seats={str(each): NAME for each in range(lobby.MOST_TABS)})
    with pytest.raises(ForbiddenError, match="limit"):
        place.name_for("new", None, separate=False)
    hall = Lobby(b"key")
    with ExitStack() as sockets:
        for second in range(2 * lobby.MOST_SEPARATE_TABS):
            sockets.enter_context(hall.entering("192.0.2.7", second))
        with pytest.raises(UnavailableError):
            sockets.enter_context(hall.entering("192.0.2.7", 1000))
        sockets.enter_context(hall.entering("192.0.2.8", 1000))


def test_an_address_uploads_only_so_much_an_hour_though_it_dials_again():
    hall, granted = Lobby(b"key"), []
    for now in (0, 1, 2, 3, 4, 1000):
        with hall.entering("192.0.2.7", now) as place:
            granted.append(place.may_upload(lobby.UPLOAD_BYTES_AN_HOUR // 4, now))
    assert granted == [True, True, True, True, False, True]


def test_a_tab_cannot_say_what_it_is():
    capacity = Capacity(version=1, free_cpus=999, free_memory=2**50, free_gpus=8, readings={"Name": "x"}, files=[1])
    hello = screening.hello_for(greeting(cpus=999, capacity=capacity), NAME)
    told = hello.capacity
    assert (hello.ad.cpus, told.free_cpus, told.free_memory) == (screening.MOST_CPUS, screening.MOST_CPUS, 2**30)
    assert (told.free_gpus, told.readings, told.files, told.disk) == (0, {}, [], JOB_DISK)
    eager = greeting(capacity=replace(capacity, spare_seconds=9), inventory=Inventory(version=1, urgent=True))
    hello = screening.hello_for(eager, NAME)
    assert (hello.capacity.spare_seconds, hello.inventory.urgent) == (0, False)
    same = greeting()
    assert screening.hello_for(same, NAME).session != screening.hello_for(same, f"{NAME}-1").session


@pytest.mark.parametrize(
    ("shape", "matches"),
    [
        (Shape("ada", platforms=(WASM,), volunteers=True), True),
        (Shape("ada", platforms=(WASM,)), False),
        (Shape("ada"), False),
        (Shape("ada", attr=(("Volunteers", "true"),)), False),
        (Shape("ada", platforms=(WASM,), volunteers=True, input_bytes=2 * JOB_DISK), False),
        (Shape("ada", platforms=(WASM,), volunteers=True, guest=Guest("grace", flocked=True)), False),
    ],
)
def test_a_tab_matches_only_this_grids_jobs_that_opt_in(shape, matches):
    job, tab = job_party(shape), worker_party(HELLO.ad, HELLO.capacity)
    sides = ((job, tab), (tab, job))
    assert all(each.evaluate(my.ad, other.ad) is True for my, other in sides for each in my.clauses) == matches


def test_nothing_else_leaves_the_gateway_for_a_tab():
    template = Template(step="main", run=["pi"], volunteers=True)
    fit = Assignment(
        id=AssignmentId(0, 1),
        application=1,
        owner="ada",
        template=template,
        tasks=[Task(4, 1, 0)],
        module=Build(FILE, wasm=True),
    )
    changes = [{"volunteers": False}, {"key_id": "k"}, {"shell": "pi"}, {"ranks": 2}]
    unfit = [replace(fit, template=replace(template, **each)) for each in changes]
    unfit += [replace(fit, module=Build(FILE)), replace(fit, module=None), Overflow(wanted=[]), Listen()]
    assert screening.may_be_told(fit)
    assert not any(map(screening.may_be_told, unfit))
    assert screening.handed_back(fit).progress[0].returned == [4]


def test_an_inventory_is_bounded_in_bytes():
    def read(count, sequence):
        holdings = [Holding(AssignmentId(15, sequence), 10**9, [(10**6, 99)])] * count
        return screening.read_screened(msgspec.json.encode(Inventory(version=1, holdings=holdings)), HELLO.ad)

    assert len(read(MOST_JOBS_IN_A_TAB, 10**12).holdings) == MOST_JOBS_IN_A_TAB
    for count, sequence in ((2000, 1), (100, 10**4000)):
        with pytest.raises(InvalidError):
            read(count, sequence)


def screened(**ended):
    ended = {"job": 0, "attempt": 1, "ago": 0, "outcome": "succeeded", **ended}
    progress = {"assignment": AssignmentId(0, 1), "application": 1, "ended": [ended]}
    report = {"type": "Report", "number": 1, "partition": 0, "progress": [progress]}
    return screening.read_screened(msgspec.json.encode(report), HELLO.ad).progress[0].ended[0]


def test_what_a_tab_reports_is_bounded():
    ended = screened(
        outcome="failed",
        message="m" * 9999,
        notes=["n" * 9999],
        removed=["precious"],
        outputs=[FILE],
        exit_code=2**70 + 3,
        cpu_seconds=1e300,
        stdout=Stream(1, b"o" * 9999),
    )
    assert (len(ended.message), ended.notes, ended.removed, ended.outputs) == (1000, [], [], [])
    assert (ended.exit_code, ended.cpu_seconds, ended.stdout.size, ended.stderr) == (3, 0, 4096, Stream())
    assert not screened(outputs=[replace(FILE, executable=True)]).outputs[0].executable


@pytest.mark.parametrize(
    "ended", [{"outputs": [FILE] * 1001}, {"result": {"a": "x" * 300_000}}, {"result": {"a": [2**64]}}]
)
def test_a_result_beyond_the_limits_ends_the_connection(ended):
    with pytest.raises(InvalidError):
        screened(**ended)
