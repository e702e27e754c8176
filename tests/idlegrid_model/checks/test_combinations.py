"""Every row of the table of conflicts is refused with its reason, and is in the manual."""

import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from idlegrid_model.checks import Feature, check_can_be, check_together, check_workflow
from idlegrid_model.checks.conflicts import CONFLICTS
from idlegrid_model.checks.modules import check_modules
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.modules import Build, Module
from idlegrid_model.spec import Workflow

PAGE = Path(__file__).parents[3] / "docs/combinations.md"
ROWS = [(feature, other, reason) for feature, others in CONFLICTS.items() for other, reason in others.items()]
MOUNT = {"id": "1" * 32, "path": "data"}
BUILDS = {"wasm": {"wasm32-wasi": Build(File("p.wasm", "0" * 64, 1), wasm=True)}}
BUILDS |= {system: {f"{system}-x86_64": Build(File("p", "0" * 64, 1))} for system in ("linux", "windows")}
MODULES = {name: Module(name, "1", "ada", datetime.now(UTC), builds) for name, builds in BUILDS.items()}

UNSHOWN = (Feature.HOSTED, Feature.SIGN)
TOP_KEYS = {
    Feature.ENCRYPT: {"key_id": "3" * 32},
    Feature.RESERVE: {"reserve": True, "deadline": "+1h"},
    Feature.HTCONDOR: {"folder": {"root": "/"}},
}
STEP_KEYS = {
    Feature.AFTER: {"after": ["17"]},
    Feature.CACHE: {"cache": True},
    Feature.CHECKPOINT: {"checkpoint": "state"},
    Feature.CHECKPOINT_AUTO: {"checkpoint": "auto"},
    Feature.CHECKPOINT_EXIT_CODE: {"checkpoint": "state", "checkpoint_exit_code": 3},
    Feature.EACH_JOB: {"each_job": "first", "needs": ["first"]},
    Feature.GPUS: {"gpus": 1},
    Feature.HTCONDOR: {"transfer": {}},
    Feature.IMAGE: {"image": "debian"},
    Feature.LOOP: {"until": "iteration == 2"},
    Feature.MOUNT: {"mount": [MOUNT]},
    Feature.MPI: {"mpi": 2},
    Feature.NETWORK: {"network": True},
    Feature.NOT_LINUX: {"module": "windows"},
    Feature.OUTPUTS: {"outputs": ["out"]},
    Feature.POLICY: {"policy": {}},
    Feature.QUORUM: {"quorum": 2},
    Feature.RESERVATION: {"reservation": "7"},
    Feature.SHELL: {"run": None, "shell": "p"},
    Feature.SPECULATE: {"speculate": True},
    Feature.STDIN: {"stdin": "in"},
    Feature.THREADS: {"cpus": 2},
    Feature.UNPACK: {"unpack": [{"path": "a.zip", "sha256": "2" * 64, "size": 1}]},
    Feature.VOLUNTEERS: {"volunteers": True, "module": "wasm"},
    Feature.WASM: {"module": "wasm"},
    Feature.WRITABLE_MOUNT: {"mount": [MOUNT | {"writable": True}]},
}


def submit(*features, depth=0, top=None, **keys):
    """As the api checks what is posted."""
    step, top = {"run": ["p"]}, top or {}
    for feature in reversed(features):
        step, top = step | STEP_KEYS.get(feature, {}), top | TOP_KEYS.get(feature, {})
    steps = {"first": {"run": ["p"], "array": "1-2"}, "it": step | keys}
    for _ in range(depth + (Feature.INNER in features)):
        steps = {"outer": {"workflow": {"steps": steps}}}
    check_workflow(workflow := msgspec.convert({"steps": steps, **top}, Workflow))
    check_modules(workflow, MODULES)
    check_together(*(unshown := set(features).intersection(UNSHOWN)))
    for feature in unshown:
        check_can_be(feature, workflow)


@pytest.mark.parametrize("feature", Feature)
def test_a_feature_is_accepted_alone(feature):
    submit(feature)


@pytest.mark.parametrize("depth", [0, 2])
def test_each_conflict_is_refused_with_its_own_reason(depth):
    for feature, other, reason in ROWS:
        if depth and (feature, other) == (Feature.HOSTED, Feature.AFTER):
            continue
        with pytest.raises(InvalidError, match=f"{re.escape(reason)}$"):
            submit(feature, other, depth=depth)


def test_no_conflict_is_in_the_table_twice_and_none_depends_on_the_order():
    assert len({frozenset(row[:2]) for row in ROWS}) == len(ROWS)
    for feature, other, reason in ROWS:
        with pytest.raises(InvalidError, match=re.escape(reason)):
            check_together(other, feature)


def test_two_steps_may_each_have_one_of_a_pair():
    steps = {"a": {"run": ["p"], "mpi": 2}, "b": {"run": ["p"], "quorum": 2}}
    check_workflow(msgspec.convert({"steps": steps}, Workflow))


def test_a_refusal_names_the_step_and_both_features():
    with pytest.raises(InvalidError, match=r"^step 'outer.it': a step with mpi cannot have speculate, since a second"):
        submit(Feature.MPI, Feature.SPECULATE, depth=1)
    with pytest.raises(InvalidError, match=r"^step 'outer.it': cache does not go with sign: "):
        submit(Feature.SIGN, Feature.CACHE, depth=1)


@pytest.mark.parametrize("feature", [Feature.MPI, Feature.MOUNT, Feature.CHECKPOINT_AUTO])
def test_what_needs_linux_is_refused_from_another_system_unless_the_step_chooses_linux(feature):
    mac = {"platform": "macos-aarch64"}
    submit(feature, top=mac, requirements='OpSys == "LINUX"')
    submit(feature, top=mac, module="linux")
    with pytest.raises(InvalidError, match="other than Linux"):
        submit(feature, top=mac, depth=1)


def test_a_sub_workflow_has_no_platform_of_its_own():
    inner = {"platform": "windows-x86_64", "steps": {"a": {"run": ["p"]}}}
    with pytest.raises(InvalidError, match="only the outermost workflow has a platform"):
        check_workflow(msgspec.convert({"steps": {"outer": {"workflow": inner}}}, Workflow))


def test_a_shared_folder_that_no_step_uses_is_still_not_encrypted():
    with pytest.raises(InvalidError, match="does not go with encrypt"):
        submit(Feature.ENCRYPT, top=TOP_KEYS[Feature.HTCONDOR])


def test_the_manual_has_the_table():
    section = PAGE.read_text().partition("## What is refused")[2].partition("\n## ")[0]
    shown, feature = [], None
    for first, other, reason in re.findall(r"^\|(.*?)\| (.*?) \| (.*) \|$", section, re.MULTILINE)[1:]:
        shown.append((feature := first.strip() or feature, other, reason.lower()))
    assert shown == [(feature, other, reason.partition(";")[0].lower()) for feature, other, reason in ROWS]
