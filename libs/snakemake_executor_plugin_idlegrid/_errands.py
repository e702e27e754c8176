"""From one of Snakemake's jobs or groups to an errand for the grid."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from snakemake.common.tbdstring import TBDString
from snakemake.io import is_flagged
from snakemake_interface_common.exceptions import WorkflowError

from idlegrid import Grid, InvalidError
from idlegrid._requirements import all_of
from idlegrid._snakemake.errands import Errand, Needs, Task
from idlegrid._snakemake.places import JOB_MARK, Relocation, absolute, is_device, without_devices
from idlegrid._snakemake.sending import check_needs
from idlegrid._snakemake.workers import usable_workers
from idlegrid_model.pythons import PYTHON_VERSIONS
from snakemake_executor_plugin_idlegrid import _python
from snakemake_executor_plugin_idlegrid._commands import Action
from snakemake_executor_plugin_idlegrid._mentions import companions, listed, mentioned
from snakemake_executor_plugin_idlegrid._needs import Software, check_names, needs_in, resources_of, together
from snakemake_executor_plugin_idlegrid._refusals import RefusedError, UnsupportedError, check_rule

log = logging.getLogger("idlegrid")

_THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)


def stages_of(job: Any) -> list[list[Any]]:
    """A group's jobs in an order in which they can run, with those that pipes join together."""
    if not job.is_group():
        return [[job]]
    stages: dict[object, list[Any]] = {}
    for layer in job.toposorted:
        for member in sorted(layer, key=lambda each: each.jobid):
            stages.setdefault(member.pipe_group or member, []).append(member)
    return list(stages.values())


def members_of(job: Any) -> list[Any]:
    return [member for stage in stages_of(job) for member in stage]


class Errands:
    def __init__(self, workflow: Any, grid: Grid, scratch: Path) -> None:
        self._workflow = workflow
        self._settings = workflow.executor_settings
        self._scratch = scratch
        self._folder = os.getcwd()
        self._folders = {self._folder, os.path.abspath(str(workflow.basedir))}
        self._software = Software(grid)
        self._grid = grid
        self._companions = cache(companions)
        self._for_all = list(listed(self._settings.inputs))
        # Not what Snakemake gives other executors, which has the secrets of storage providers too.
        names = sorted({*workflow.envvars, *workflow.remote_execution_settings.envvars})
        self._variables = {name: os.environ[name] for name in names}
        workers = usable_workers(grid)
        versions = (str(each.attributes.get(PYTHON_VERSIONS, "")).split(",") for each in workers)
        self._pythons = Counter(version for each in versions for version in each if version)
        self._most_cpus = max((each.cpus for each in workers), default=None)
        self._limit_threads()

    def check(self, jobs: Iterable[Any]) -> None:
        """One job of each rule, as far as it is known before its inputs exist."""
        for rule, job in {job.rule: job for job in jobs}.items():
            check_rule(rule)
            # What Snakemake cannot evaluate yet is checked when the job is due.
            with _blaming(rule), suppress(WorkflowError):
                self._check_job(job)
            if rule.cache and self._workflow.workflow_settings.cache is not None:
                log.warning("rule %s runs on the grid, where --cache is not used", rule.name)

    def prepare(self, job: Any) -> Errand:
        """Also removes its old outputs, as Snakemake does before a job runs."""
        attached: dict[str, Path] = {}
        actions = {
            member: Action(member, lambda content: self._attach(content, attached)) for member in members_of(job)
        }
        for member in actions:
            self._workflow.async_run(_clear(member))
        for member in actions:
            check_rule(member.rule)
        made = without_devices(path for member in actions for path in member.products())
        inputs = without_devices(self._inputs(actions, made))
        relocate = Relocation([*inputs, *made], self._folder, *self._folders)
        tasks = {member: self._task(member, action, relocate) for member, action in actions.items()}
        if any(action.python for action in actions.values()):
            attached[_python.LIBRARY] = self._library
        with _blaming(next(iter(actions)).rule):
            needs = together([[self._needs(each, actions[each]) for each in stage] for stage in stages_of(job)])
        return Errand(
            rule=_name_of(job),
            wildcards=", ".join(dict.fromkeys(f"{k}={v}" for each in actions for k, v in each.wildcards.items())),
            needs=needs._replace(
                cpus=min(needs.cpus, self._most_cpus or needs.cpus), image=_sent(needs.image, attached)
            ),
            stages=[[tasks[member] for member in stage] for stage in stages_of(job)],
            inputs=inputs,
            attached=attached,
            unwanted=self._unwanted(job),
        )

    def _check_job(self, job: Any) -> None:
        check_names(job.rule.resources.keys())
        if job.is_run:
            _python.pickled(_python.portable(job.rule.run_func), Relocation((), self._folder))
        needs = self._needs(job, Action(job, lambda content: ""))
        check_needs(needs._replace(image=_sent(needs.image, {})))
        self._check_module(needs.module)

    def _limit_threads(self) -> None:
        """Snakemake scales a rule's threads down to the machine's cores. Here that is the largest usable worker."""
        settings = self._workflow.resource_settings
        if settings.max_threads is None:
            settings.max_threads = self._most_cpus
        else:
            self._most_cpus = settings.max_threads

    def _check_module(self, module: str | None) -> None:
        if module is not None and "/" not in module:
            known = self._grid.modules()
            if module not in (name for each in known for name in (each.name, each.reference)):
                raise InvalidError(f"there is no module {module!r}; `idlegrid module list` shows them")

    def _needs(self, job: Any, action: Action) -> Needs:
        needs = needs_in(resources_of(job), job.priority)
        needs = needs._replace(
            module=needs.module or self._software.module_of(job) or self._settings.module,
            image=needs.image or self._software.image_of(job) or self._settings.image,
            requirements=all_of([needs.requirements, self._settings.requirements]),
        )
        if action.python is None or needs.module or needs.image:
            return needs
        return needs._replace(python=_python.version_for(action.python, self._pythons))

    def _inputs(self, actions: dict[Any, Action], made: list[str]) -> list[str]:
        own = {absolute(path, self._folder) for path in made}
        wanted = list(self._for_all)
        updated: list[str] = []
        for job, action in actions.items():
            with _blaming(job.rule):
                wanted += self._inputs_of(job, action)
            updated += filter(os.path.exists, _flagged(job, "update"))
        return [path for path in dict.fromkeys(wanted) if absolute(path, self._folder) not in own] + updated

    def _inputs_of(self, job: Any, action: Action) -> Iterator[str]:
        if any(isinstance(value, TBDString) for value in job.params):
            raise UnsupportedError(
                "its params read a file that its own group makes, and are evaluated before that runs"
            )
        declared = [str(path) for path in job.input if not (path.is_storage and not path.storage_object.retrieve)]
        yield from declared
        yield from listed(resources_of(job).get("idlegrid_inputs"))
        results = {str(path) for paths in job.dag.dependencies[job].values() for path in paths}
        for path in [*mentioned(action.texts(), self._folders), *([action.script.path] if action.script else [])]:
            yield path
            if path not in results:
                yield from self._companions(path)

    def _task(self, job: Any, action: Action, relocate: Relocation) -> Task:
        with _blaming(job.rule):
            commands = action.commands(relocate)
        pipes = _flagged(job, "pipe")
        return Task(
            commands=commands,
            environment=dict.fromkeys(_THREAD_VARIABLES, str(job.threads)) | self._variables,
            outputs=without_devices(path for path in job.output if path not in pipes),
            touched=without_devices(_flagged(job, "touch") + _flagged(job, "update")),
            folders=_flagged(job, "directory"),
            pipes=pipes,
            logs=without_devices(job.log),
            timed=job.benchmark is not None and not is_device(str(job.benchmark)),
        )

    def _unwanted(self, job: Any) -> frozenset[str]:
        if not job.is_group() or self._workflow.storage_settings.notemp:
            return frozenset()
        return frozenset(str(path) for path in job.dag.get_unneeded_temp_files(job) if path not in job.dag.targetfiles)

    def _attach(self, content: bytes, attached: dict[str, Path]) -> str:
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.pickle"
        attached[name] = self._scratch / name
        if not attached[name].exists():
            attached[name].write_bytes(content)
        return f"{JOB_MARK}/{name}"

    @cached_property
    def _library(self) -> Path:
        path = self._scratch / _python.LIBRARY
        path.write_bytes(_python.library())
        return path


def _name_of(job: Any) -> str:
    """Snakemake names each group that only a pipe makes at random, and no two would share an application."""
    members = members_of(job)
    if job.is_group() and not any(member.rule.group for member in members):
        return "_".join(sorted({member.rule.name for member in members}))
    return str(job.name)


def _flagged(job: Any, flag: str) -> list[str]:
    return [str(path) for path in job.output if is_flagged(path, flag)]


def _sent(image: str | None, attached: dict[str, Path]) -> str | None:
    """An image that is a file here, by a relative path, goes with the job."""
    if image is None or os.path.isabs(image) or not os.path.isfile(image):
        return image
    attached["image.sif"] = Path(image).absolute()
    return "./image.sif"


async def _clear(job: Any) -> None:
    """Snakemake's own `prepare` would also wait for files that the group has yet to make, and build a shadow."""
    await job.check_protected_output()
    await job.remove_existing_output()
    for path in job.output:
        if is_flagged(path, "update") and await path.exists():
            job.rule.workflow.persistence.backup_output(Path(path))


@contextmanager
def _blaming(rule: Any) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise RefusedError(rule, error) from None
