import pytest

from idlegrid_model.checkpoints import Checkpoint, Saving
from idlegrid_model.checks.visits import admitted
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.files import File
from idlegrid_model.guests import MAX_HOPS
from idlegrid_model.ids import AssignmentId
from idlegrid_model.modules import Build
from idlegrid_model.paths import CHANGED_FILES
from idlegrid_model.protocol import Origin, Seal, Task
from idlegrid_model.tokens import Caller, Role
from idlegrid_model.transfers import Transfer
from tests.support.sim import USER, file
from tests.support.visits import changed, new_visit

OUTSIDE = File("../passwd", "0" * 64, 1)
SIGNED = {"attr": (("SignedBy", '"ab,cd"'),)}
WASM = {"module": Build(file("pi.wasm"), wasm=True), "shape": {"platforms": ("wasm32-wasi",)}}
SEAL = Seal(file("document"), b"", "", ["search"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"template": {"run": []}}, "nothing to run"),
        ({"template": {"shell": "true"}}, "not both"),
        ({"template": {"step": "a/b"}}, "a step's name"),
        ({"template": {"env": {"IDLEGRID_JOB": "1_0"}}}, "the grid sets"),
        ({"template": {"outputs": ["../out"]}}, r"\.\./out"),
        ({"template": {"image": "--privileged"}}, "image"),
        ({"template": {"memory": -1}}, "memory"),
        ({"template": {"timeout": -1.0}}, "timeout"),
        ({"template": {"cpus": 64}}, "does not have the resources"),
        ({"shape": {"ranks": 2}}, "does not have the resources"),
        ({"template": {"ranks": 2}, "shape": {"ranks": 2}}, "MPI"),
        ({"template": {"saving": Saving(paths=("/etc",))}}, "/etc"),
        ({"template": {"saving": Saving(every=0.001)}}, "between checkpoints"),
        ({"template": {"transfer": Transfer(whole=True, outputs=["a"])}}, "with whole"),
        ({"template": {"success_code": -1}}, "success_code"),
        ({"template": {"key_id": "k"}}, "encrypted"),
        ({"shape": {"guest": None}}, "whose guest"),
        ({"shape": {"requirements": "Memory >"}}, "requirements"),
        ({"shape": {"attr": (("Owner", '"root"'),)}}, "Owner"),
        ({"shape": SIGNED}, "only for a job with a seal"),
        ({"shape": {"attr": (("SignedBy", "TARGET.Name"),)}, "seal": SEAL}, "lists fingerprints"),
        ({"shape": {"attr": (("signedby", '"ab"'),)}}, "(?i)signedby"),
        ({"inputs": [OUTSIDE]}, "passwd"),
        ({"inputs": [file("a", "1"), file("a", "2")]}, "two different files"),
        ({"unpack": [OUTSIDE]}, "passwd"),
        ({"module": Build(OUTSIDE), "shape": {"platforms": ("linux-x86_64",)}}, "passwd"),
        ({"module": Build(file("solver"))}, "platforms of that build"),
        ({"module": Build(file("solver")), "shape": {"platforms": ("linux-x86_64", "wasm32-wasi")}}, "no others"),
        ({"task": {"inputs": [OUTSIDE]}}, "job 70: .*passwd"),
        ({"task": {"checkpoint": Checkpoint(1, 1, [OUTSIDE])}, "template": {"saving": Saving()}}, "job 70: .*passwd"),
        ({"template": {"saving": Saving()}}, "process image do not flock"),
        (WASM | {"module": Build(file("pi"), environment=True, wasm=True)}, "an environment"),
        (WASM | {"template": {"image": "alpine"}}, "no container"),
        (WASM | {"template": {"saving": Saving()}}, "no process image"),
        ({"task": {"absent": ["data"]}}, "job 70: .*no shared folder"),
        ({"task": {"checkpoint": Checkpoint(1, 1, [file("state")])}}, "job 70: .*saves none"),
        ({"task": {"job": -1}}, "its number"),
        ({"task": {"attempt": 2**62}}, "its number"),
        ({"task": {"job": 71}}, "a job twice"),
        ({"task": {"params": {"n": "1"}}}, "other names"),
        ({"task": {"origin": (1, 1)}}, "give an origin"),
        ({"tasks": []}, "0 tasks"),
        ({"tasks": [Task(job, 1, job) for job in range(1001)]}, "1,001 tasks"),
        ({"tasks": [Task(0, 1, 0, {"n": "\0"})]}, "NUL"),
        ({"id": AssignmentId(16, 1)}, "partition"),
        ({"owner": "grace"}, "guest is 'ada'"),
        ({"origin": Origin("grace", 1, ())}, "guest is 'ada'"),
        ({"origin": Origin("ada", 1, (("grid", "ada"),) * MAX_HOPS)}, f"over {MAX_HOPS} grids"),
    ],
)
def test_unfit_visit_is_refused_with_the_cause(change, cause):
    with pytest.raises(InvalidError, match=cause):
        admitted(changed(new_visit(2), **change), USER)


def test_only_an_administrator_brings_guests_under_their_own_names():
    visit = new_visit(flocked=False)

    assert not admitted(visit, Caller("admin", Role.ADMIN)).assignment.shape.guest.flocked
    with pytest.raises(ForbiddenError):
        admitted(visit, USER)


def test_a_process_image_may_come_from_a_parent():
    visit = new_visit(flocked=False, checkpoint="auto")

    assert admitted(visit, Caller("admin", Role.ADMIN)).assignment.shape.prefers_criu


def test_shape_cannot_hide_what_the_template_needs():
    hidden = {"needs_bash": False, "needs_network": False, "input_bytes": 0}
    visit = new_visit(shell="true", network=True, inputs=[File("large", "0" * 64, 2**30)])

    shape = admitted(changed(visit, shape=hidden | SIGNED, seal=SEAL), USER).assignment.shape

    assert (shape.owner, shape.needs_bash, shape.needs_network, shape.input_bytes) == (USER.user, True, True, 2**30)
    assert shape.attr == SIGNED["attr"]


@pytest.mark.parametrize(
    "keys",
    [
        {"checkpoint": ["./auto", "state{index}"], "checkpoint_every": "1m"},
        {"transfer": Transfer(inputs=["/data/a"]), "checkpoint": CHANGED_FILES, "values": {"cluster": "3"}},
        {"cpus": 2, "memory": "1G", "timeout": "1h"},
        {"image": "python:3.12", "gpus": 1, "disk": "1G", "requirements": "Memory > 1", "attr": {"Project": '"x"'}},
        {"shell": "echo {iteration} {line}", "values": {"iteration": "2"}, "outputs": ["{line}/*.csv"]},
    ],
)
def test_what_a_workflow_may_have_is_let_in(keys):
    visit = new_visit(**keys)

    assert admitted(visit, USER).assignment.template == visit.assignment.template
