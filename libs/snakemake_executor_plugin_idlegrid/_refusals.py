"""What cannot work on the grid, found before any job runs."""

import os
from collections.abc import Iterator
from typing import Any

import snakemake
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.settings import DeploymentMethod

from idlegrid import InvalidError

_OLDEST_SNAKEMAKE = (9, 27)


class UnsupportedError(InvalidError):
    """The rule is sound, but only on this machine."""


class RefusedError(WorkflowError):
    def __init__(self, rule: Any, cause: InvalidError) -> None:
        advice = ". `localrule: True` would run it here" * isinstance(cause, UnsupportedError)
        super().__init__(f"rule {rule.name} cannot run on idlegrid: {cause}{advice}")


def check_workflow(workflow: Any) -> None:
    if tuple(map(int, snakemake.__version__.split(".")[:2])) < _OLDEST_SNAKEMAKE:
        oldest = ".".join(map(str, _OLDEST_SNAKEMAKE))
        raise WorkflowError(f"idlegrid needs Snakemake {oldest} or later, and this is {snakemake.__version__}")
    if os.name != "posix":
        raise WorkflowError("idlegrid cannot run Snakefiles from Windows, whose paths no worker could mirror; use WSL")
    settings = workflow.remote_execution_settings
    for option, given, cause in (
        ("--immediate-submit", settings.immediate_submit, "Snakemake must stay to bring each job's outputs back"),
        ("--precommand", settings.precommand, "workers do not run Snakemake; use `shell.prefix()`"),
        ("--jobscript", settings.jobscript, "workers do not run Snakemake"),
    ):
        if given:
            raise WorkflowError(f"idlegrid does not support {option}, since {cause}")


def check_rule(rule: Any) -> None:
    for cause in _obstacles(rule):
        raise RefusedError(rule, UnsupportedError(cause))


def uses(rule: Any, method: DeploymentMethod) -> bool:
    return method in rule.workflow.deployment_settings.deployment_method


def _obstacles(rule: Any) -> Iterator[str]:
    from snakemake.io import is_flagged

    for directive, used in (("notebook", rule.is_notebook), ("cwl", rule.is_cwl), ("handover", rule.is_handover)):
        if used:
            yield f"`{directive}:` is not supported"
    if rule.is_template_engine:
        yield "`template_engine:` is not supported in a group"
    if any(is_flagged(output, "service") for output in rule.output):
        yield "`service()` is not supported"
    if rule.env_modules and uses(rule, DeploymentMethod.ENV_MODULES):
        yield "`envmodules:` is not supported; see the resource idlegrid_module"
    if "mpi" in rule.resources:
        yield "the resource `mpi` is not supported"
