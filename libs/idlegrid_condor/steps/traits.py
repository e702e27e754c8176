"""What all the jobs of one step have in common: everything that cannot hold a placeholder."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from idlegrid_classad import ClassAd, parse
from idlegrid_condor.language import marks
from idlegrid_condor.language.commands import why_refused
from idlegrid_condor.language.context import at
from idlegrid_condor.language.quantities import plain_truth
from idlegrid_condor.language.quoting import unquoted
from idlegrid_condor.language.settings import Settings
from idlegrid_condor.steps import parallel
from idlegrid_condor.steps.exit_policies import policy_of
from idlegrid_condor.steps.jobs import is_url
from idlegrid_condor.steps.matching import attributes_of, rank_of, requirements_of
from idlegrid_condor.steps.resources import DISK, MEMORY, request_of
from idlegrid_model.images import check_image
from idlegrid_model.limits import MAX_CPUS, MAX_GPUS, MAX_PRIORITY, bounded_priority
from idlegrid_model.spec import Step
from idlegrid_model.words import shortened

_ORDINARY_UNIVERSES = ("vanilla", "5", "container", "docker", "java", "standard", "local", "scheduler", "parallel")
_OTHER_UNIVERSES = ("mpi", "pvm", "grid", "globus", "vm")
_ONLY_WHAT_IS_NAMED = "a job runs in a folder of its own on a worker, with only its executable and the inputs it names"
_SET_FOR_EACH_JOB = re.compile(r"(?i:IDLEGRID_.*|_CONDOR_.*)|CUDA_VISIBLE_DEVICES|")


class Traits(NamedTuple):
    step: Step
    """Its `env` is what `getenv` brings."""

    keep_paths: bool
    image_files: tuple[str, ...]


def traits_of(settings: Settings) -> Traits:
    _refuse(settings)
    _check_universe(settings)
    _check_transfer_modes(settings)
    attributes = attributes_of(settings)
    cpus, gpus = settings.integer("request_cpus", 0, MAX_CPUS) or 1, settings.integer("request_gpus", 0, MAX_GPUS) or 0
    own = ClassAd(
        {**{name: parse(text) for name, text in attributes.items()}, "RequestCpus": cpus, "RequestGpus": gpus}
    )
    memory, disk = request_of(MEMORY, settings, own), request_of(DISK, settings, own)
    retries, policy = policy_of(settings, attributes, memory, disk)
    keep_paths = settings.truth("preserve_relative_paths")
    image, image_files = _image(settings, keep_paths)
    step = Step(
        env=_inherited(settings),
        cpus=cpus,
        memory=memory.amount and f"{memory.amount}M",
        disk=disk.amount and (f"{disk.amount}K" if disk.amount % 1024 else f"{disk.amount // 1024}M"),
        gpus=gpus,
        mpi=parallel.nodes_of(settings),
        mpi_ends=parallel.ending_of(settings),
        requirements=requirements_of(settings, gpus, attributes),
        rank=rank_of(settings, attributes),
        attr=attributes,
        timeout=_timeout(settings),
        image=image,
        network=settings.truth("want_job_networking") or settings.get("docker_network_type", "none").lower() != "none",
        checkpoint_exit_code=settings.integer("checkpoint_exit_code", 1, 255),
        retries=retries,
        policy=policy,
        priority=_priority(settings),
        max_running=max(0, settings.integer("max_materialize", -(2**31)) or 0) or None,
    )
    return Traits(step, keep_paths, image_files)


def _refuse(settings: Settings) -> None:
    for command, text in settings.texts.items():
        if (why := why_refused(command)) is not None and plain_truth(text) is not False:
            raise settings.error(command, f"this is not supported: {why}")
    parallel.check_commands(settings)


def _check_universe(settings: Settings) -> None:
    typed = settings.get("universe", "vanilla")
    universe = typed.lower()
    if universe in _OTHER_UNIVERSES:
        advice = "; use parallel, which has replaced it" * (universe == "mpi")
        raise settings.error("universe", f"the {universe} universe is not supported{advice}")
    if universe not in _ORDINARY_UNIVERSES:
        raise settings.error("universe", f"there is no universe {shortened(typed)!r}; the usual one is vanilla")
    if universe in ("docker", "container") and not (settings.get("docker_image") or settings.get("container_image")):
        raise settings.error("universe", f"the {universe} universe needs {universe}_image")
    if universe == "standard":
        settings.warn("universe", "standard is read as vanilla: a job that is evicted starts again")
    if universe in ("local", "scheduler"):
        settings.warn("universe", f"{universe} is read as vanilla: {_ONLY_WHAT_IS_NAMED}")


def _check_transfer_modes(settings: Settings) -> None:
    if settings.choice("should_transfer_files", "YES", "NO", "IF_NEEDED", "TRUE", "FALSE") in ("NO", "FALSE"):
        settings.warn("should_transfer_files", f"files are always transferred: {_ONLY_WHAT_IS_NAMED}")
    if settings.choice("when_to_transfer_output", "ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS") == "ON_SUCCESS":
        settings.warn("when_to_transfer_output", "the outputs that a failed job has written come back too")
    if settings.get("transfer_executable", "true").lower()[0] not in "tf":
        settings.warn("transfer_executable", "only false keeps the executable from being sent")
    for command in ("transfer_input", "transfer_output", "transfer_error"):
        if settings.truth(command, default=True):
            continue
        if command == "transfer_input" and settings.get("input", "/dev/null") != "/dev/null":
            raise settings.error(command, "standard input from a file on the worker is not supported")
        settings.warn(command, "no file is written on the worker; `idlegrid logs` shows what the job printed")


def _image(settings: Settings, keep_paths: bool) -> tuple[str | None, tuple[str, ...]]:
    """With the file to send, if it is one."""
    given = [command for command in ("container_image", "docker_image", "+singularityimage") if settings.get(command)]
    if not given:
        return None, ()
    if len(given) > 1:
        raise settings.error(given[1], f"a job has one image, and {given[0]} names another")
    command, files = given[0], tuple[str, ...]()
    image = unquoted(settings.texts[command])
    if '"' in image or (is_url(image) and not image.startswith(("docker://", "oras://", "file:///"))):
        raise settings.error(command, f"{shortened(image)} is not supported: name docker://IMAGE or a .sif file")
    is_file = command == "container_image" and ":" not in image and not image.startswith("/cvmfs/")
    if is_file and settings.truth("transfer_container", default=True):
        path = posixpath.normpath(image)
        stays = keep_paths and not path.startswith(("/", "../"))
        image, files = f"./{path if stays else posixpath.basename(path)}", (path,)
    image = image.removeprefix("file://")
    with at(settings.place(command)):
        check_image(image)
    return image, files


def _inherited(settings: Settings) -> dict[str, str]:
    text, folder = settings.get("getenv", "false"), settings.context.folder
    truth = {"0": False, "false": False, "1": True, "true": True}.get(text.lower())
    if truth is False:
        return {}
    patterns = ["*"] if truth else re.findall(r"[^\s,;]+", unquoted(text).lower())
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    names = [name for name in folder.variable_names() if not _SET_FOR_EACH_JOB.fullmatch(name) and "=" not in name]
    settings.context.spend((len(names) + 50) * len(patterns) + 10 * len(text))
    chosen = [name for name in sorted(names) if _is_among(name, wanted) and not _is_among(name, unwanted)]
    return {name: value for name in chosen if (value := folder.variable(name)) is not None and marks.EDGE not in value}


def _is_among(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)


def _timeout(settings: Settings) -> str | None:
    limits = (settings.integer(command, 0) for command in ("allowed_execute_duration", "allowed_job_duration"))
    seconds = min(filter(None, limits), default=None)
    return None if seconds is None else f"{seconds}s"


def _priority(settings: Settings) -> int:
    priority = settings.integer("priority", -(2**63), 2**63) or 0
    if abs(priority) > MAX_PRIORITY:
        settings.warn("priority", f"it is kept within {MAX_PRIORITY:,} of zero")
    return bounded_priority(priority)
