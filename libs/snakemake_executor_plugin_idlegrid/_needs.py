"""From Snakemake's threads and resources to what a job asks of the grid."""

import hashlib
import inspect
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from snakemake.common.tbdstring import TBDString
from snakemake.resources import Resources
from snakemake_interface_executor_plugins.settings import DeploymentMethod

from idlegrid import Grid, InvalidError
from idlegrid._requirements import all_of
from idlegrid._snakemake.errands import Needs
from idlegrid_model.limits import MIB, bounded_priority
from idlegrid_model.platforms import this_platform
from idlegrid_model.words import suggestion
from snakemake_executor_plugin_idlegrid._refusals import UnsupportedError, uses

log = logging.getLogger("idlegrid")

_PREFIX = "idlegrid_"
_OWN = [_PREFIX + name for name in ("module", "image", "requirements", "rank", "network", "inputs")]


def resources_of(job: Any) -> dict[str, Any]:
    """Those that are known, and that someone has asked for."""
    guessed = {f"{name}_mib" for name in ("mem", "disk") if _is_guess(job.rule, name)}
    resources = job.resources.items()
    return {name: value for name, value in resources if name not in guessed and not isinstance(value, TBDString)}


def _is_guess(rule: Any, name: str) -> bool:
    """Snakemake gives every remote job about 1 GB of memory and up to 50 GB of disk. The grid would hold it to that."""
    evaluate = getattr(rule.resources.get(name), "_evaluator", None)
    if not inspect.isfunction(evaluate := evaluate and inspect.unwrap(evaluate)):
        return False
    expression = inspect.getclosurevars(evaluate).nonlocals.get("value")
    return isinstance(expression, str) and expression == Resources.DEFAULTS["full"][name]


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name.startswith(_PREFIX) and name not in _OWN:
            raise InvalidError(f"there is no resource {name}{suggestion(name, _OWN)}")


def needs_in(resources: Mapping[str, Any], priority: float) -> Needs:
    check_names(resources)
    return Needs(
        cpus=max(1, _number(resources, "_cores")),
        memory=_number(resources, "mem_mib") * MIB or None,
        disk=_number(resources, "disk_mib") * MIB or None,
        gpus=_number(resources, "gpu") or _number(resources, "gpus") or _number(resources, "nvidia_gpu"),
        timeout=_number(resources, "runtime") * 60 or None,
        priority=bounded_priority(round(priority)),
        requirements=_text(resources, "idlegrid_requirements"),
        rank=_text(resources, "idlegrid_rank"),
        module=_text(resources, "idlegrid_module"),
        image=_text(resources, "idlegrid_image"),
        network=_is_on(resources, "idlegrid_network"),
    )


def _number(resources: Mapping[str, Any], name: str) -> int:
    value = resources.get(name, 0)
    if not str(value).isdecimal():
        raise InvalidError(f"the resource {name} must be a whole number, and not negative; it is {value!r}")
    return int(value)


def _text(resources: Mapping[str, Any], name: str) -> str | None:
    return str(resources.get(name, "")) or None


def _is_on(resources: Mapping[str, Any], name: str) -> bool:
    if (value := str(resources.get(name, 0)).lower()) not in ("0", "1", "false", "true"):
        raise InvalidError(f"the resource {name} must be True or False, not {resources[name]!r}")
    return value in ("1", "true")


def together(stages: list[list[Needs]]) -> Needs:
    """Of a group. Its stages run one after another, and the jobs of a stage at once."""
    every = [needs for stage in stages for needs in stage]

    def peak(key: str) -> int:
        return max(sum(getattr(needs, key) or 0 for needs in stage) for stage in stages)

    def limit(key: str) -> int | None:
        """A job that has none must not be held to another's."""
        return peak(key) if all(getattr(needs, key) for needs in every) else None

    def only(key: str) -> str | None:
        if len(values := {getattr(needs, key) for needs in every} - {None}) > 1:
            raise InvalidError(f"a group is one job, with one {key}, but its rules have {sorted(values)}")
        return next(iter(values), None)

    is_timed = all(needs.timeout for needs in every)
    return Needs(
        cpus=peak("cpus"),
        memory=limit("memory"),
        disk=sum(needs.disk or 0 for needs in every) if limit("disk") else None,
        gpus=peak("gpus"),
        timeout=sum(max(needs.timeout or 0 for needs in stage) for stage in stages) if is_timed else None,
        priority=max(needs.priority for needs in every),
        requirements=all_of(needs.requirements for needs in every),
        rank=next((needs.rank for needs in every if needs.rank), None),
        module=only("module"),
        image=only("image"),
        network=any(needs.network for needs in every),
        python=None if only("module") or only("image") else next((each.python for each in every if each.python), None),
    )


class Software:
    """What `conda:` and `container:` become, if Snakemake was told to heed them."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._modules: dict[str, str] = {}

    def image_of(self, job: Any) -> str | None:
        return job.container_img_url or None if uses(job.rule, DeploymentMethod.APPTAINER) else None

    def module_of(self, job: Any) -> str | None:
        if not uses(job.rule, DeploymentMethod.CONDA) or not (spec := job.conda_env_spec):
            return None
        if not spec.is_file:
            raise UnsupportedError(
                "its `conda:` names an environment of this machine; give a YAML file, or idlegrid_module"
            )
        file = job.rule.workflow.sourcecache.get_path(spec.file)
        if file not in self._modules:
            self._modules[file] = self._added(Path(file))
        return self._modules[file]

    def _added(self, file: Path) -> str:
        name = f"snakemake-{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"
        user = self._grid.info().user
        if not any(
            (module.name, module.owner) == (name, user) and this_platform() in module.builds
            for module in self._grid.modules()
        ):
            log.warning("making the module %s from %s, once", name, file.name)
            self._grid.add_module(name, environment=file)
        return name
