"""The features that do not go with some other, and how to tell which of them a step has."""

from collections.abc import Iterator
from enum import StrEnum

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.modules import Module
from idlegrid_model.platforms import WASM
from idlegrid_model.shapes import shape_of
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.wasm import platforms_for


class Feature(StrEnum):
    """As refusals name it."""

    ENCRYPT = "encrypt"
    HOSTED = "hosting"
    RESERVE = "reserve"
    SIGN = "sign"

    AFTER = "after"
    CACHE = "cache"
    CHECKPOINT = "checkpoint"
    CHECKPOINT_AUTO = "checkpoint auto"
    CHECKPOINT_EXIT_CODE = "checkpoint_exit_code"
    EACH_JOB = "each_job"
    GPUS = "gpus"
    HTCONDOR = "a shared folder (HTCondor's files, transfer or node)"
    IMAGE = "image"
    INNER = "a sub-workflow"
    LOOP = "until"
    MOUNT = "mount"
    MPI = "mpi"
    NETWORK = "network"
    NOT_LINUX = "a platform other than Linux"
    OUTPUTS = "outputs"
    POLICY = "policy"
    QUORUM = "quorum"
    RESERVATION = "reservation"
    SHELL = "shell"
    SPECULATE = "speculate"
    STDIN = "stdin"
    THREADS = "several cpus"
    UNPACK = "unpack"
    VOLUNTEERS = "volunteers"
    WASM = "WebAssembly"
    WRITABLE_MOUNT = "a writable mount"


OF_APPLICATIONS = frozenset({Feature.ENCRYPT, Feature.HOSTED, Feature.RESERVE, Feature.SIGN})
"""Those that hold for all steps, however deep in sub-workflows."""

_BY_KEY = {
    "after": Feature.AFTER,
    "cache": Feature.CACHE,
    "checkpoint": Feature.CHECKPOINT,
    "checkpoint_exit_code": Feature.CHECKPOINT_EXIT_CODE,
    "each_job": Feature.EACH_JOB,
    "gpus": Feature.GPUS,
    "image": Feature.IMAGE,
    "mount": Feature.MOUNT,
    "mpi": Feature.MPI,
    "network": Feature.NETWORK,
    "node": Feature.HTCONDOR,
    "outputs": Feature.OUTPUTS,
    "policy": Feature.POLICY,
    "reservation": Feature.RESERVATION,
    "shell": Feature.SHELL,
    "speculate": Feature.SPECULATE,
    "stdin": Feature.STDIN,
    "transfer": Feature.HTCONDOR,
    "unpack": Feature.UNPACK,
    "until": Feature.LOOP,
    "volunteers": Feature.VOLUNTEERS,
}

# Working out a step's platforms is not free, and matters only with these.
_PARTICULAR_ABOUT_PLATFORMS = frozenset({Feature.CHECKPOINT_AUTO, Feature.IMAGE, Feature.MOUNT, Feature.MPI})


def own_features(workflow: Workflow) -> set[Feature]:
    """Those that it shows apart from its steps. That it is to be signed or hosted is not among them."""
    keys = {Feature.ENCRYPT: workflow.key_id, Feature.RESERVE: workflow.reserve, Feature.HTCONDOR: workflow.folder}
    return {feature for feature, given in keys.items() if given}


def features_of(step: Step) -> set[Feature]:
    """Those that its own keys show."""
    return {feature for key, feature in _BY_KEY.items() if getattr(step, key)}.union(_implied(step))


def features_within(workflow: Workflow, name: str, step: Step, module: Module | None) -> set[Feature]:
    """With those that follow from its place and its module's builds. Only the grid knows the `module`."""
    features = features_of(step)
    if "." in name:
        features.add(Feature.INNER)
    if module is not None and platforms_for(step, module) == (WASM,):
        features.add(Feature.WASM)
    if features & _PARTICULAR_ABOUT_PLATFORMS and _never_runs_on_linux(workflow, step, module):
        features.add(Feature.NOT_LINUX)
    return features


def _implied(step: Step) -> Iterator[Feature]:
    if step.cpus > 1:
        yield Feature.THREADS
    if step.quorum_size > 1:
        yield Feature.QUORUM
    if AUTO in step.checkpoint_paths:
        yield Feature.CHECKPOINT_AUTO
    if any(mount.writable for mount in step.mount):
        yield Feature.WRITABLE_MOUNT
    if step.volunteers:
        yield Feature.WASM


def _never_runs_on_linux(workflow: Workflow, step: Step, module: Module | None) -> bool:
    if step.module is not None and module is None:
        return False
    platforms = shape_of("", step, workflow.platform, module).platforms
    return platforms is not None and not any(each == WASM or each.startswith("linux-") for each in platforms)
