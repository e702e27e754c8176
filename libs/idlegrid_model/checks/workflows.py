"""What makes a workflow acceptable as a whole."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from idlegrid_model.checks.combinations import check_combinations
from idlegrid_model.checks.folders import check_folder
from idlegrid_model.checks.jobs import check_job_count
from idlegrid_model.checks.mounts import check_mount_count
from idlegrid_model.checks.naming import naming_step
from idlegrid_model.checks.steps import check_step
from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.graphs import check_flow, check_links, step_order
from idlegrid_model.limits import (
    MAX_EXPRESSION_CHARACTERS,
    MAX_STEPS_PER_APPLICATION,
    MAX_WORKFLOW_DEPTH,
)
from idlegrid_model.moments import parse_portable_moment
from idlegrid_model.platforms import parse_platform
from idlegrid_model.spec import LEVEL_KEYS, MAIN_STEP, Step, Workflow
from idlegrid_model.sweeps import as_swept, is_sweep

_OUTERMOST_KEYS = ("platform", "key_id", *LEVEL_KEYS)

# Over all of a workflow's sweeps. Further jobs are checked when they run, so that its size costs nothing here.
_JOBS_CHECKED_AT_SUBMIT = 2000


def check_workflow(workflow: Workflow) -> None:
    """Raises InvalidError, naming the step and the cause."""
    if workflow.platform is not None and parse_platform(workflow.platform) != workflow.platform:
        raise InvalidError(f"write the platform as {parse_platform(workflow.platform)!r}")
    steps = [step for _, step in workflow.walk()]
    check_step_count(len(steps))
    _check_expression_length(steps)
    check_mount_count(steps)
    check_folder(workflow)
    _check_inner_workflows(workflow)
    _check_deadline(workflow)
    _check_steps(workflow.steps, "", False, max(1, _JOBS_CHECKED_AT_SUBMIT // max(1, sum(map(is_sweep, steps)))))
    check_combinations(workflow)


def check_step_count(count: int) -> None:
    if count > MAX_STEPS_PER_APPLICATION:
        raise TooLargeError(
            f"the limit on steps per application allows at most {MAX_STEPS_PER_APPLICATION:,} steps;"
            " make similar steps one sweep"
        )


def check_depth(depth: int) -> None:
    if depth > MAX_WORKFLOW_DEPTH:
        raise TooLargeError(f"the limit on workflow depth allows {MAX_WORKFLOW_DEPTH} workflows inside each other")


def _check_expression_length(steps: Iterable[Step]) -> None:
    texts = {text for step in steps for text in step.expressions()}
    if sum(map(len, texts)) > MAX_EXPRESSION_CHARACTERS:
        raise TooLargeError(
            f"the limit on expressions per application allows {MAX_EXPRESSION_CHARACTERS:,} characters in all;"
            " one that steps share counts once"
        )


def _check_inner_workflows(workflow: Workflow) -> None:
    for name, step in workflow.walk():
        if step.workflow and (key := next((key for key in _OUTERMOST_KEYS if _has_key(step.workflow, key)), None)):
            raise InvalidError(f"step {name!r}: only the outermost workflow has a {key}, which is for all steps")


def _has_key(workflow: Workflow, key: str) -> bool:
    """A budget of 0 is one."""
    return (value := getattr(workflow, key)) is not None and value is not False


def _check_deadline(workflow: Workflow) -> None:
    if workflow.deadline is not None:
        with naming("deadline: "):
            parse_portable_moment(workflow.deadline, datetime.now(UTC))
    elif workflow.reserve:
        raise InvalidError("reserve books what a deadline needs, so give a deadline too")


def _check_steps(steps: Mapping[str, Step], prefix: str, in_loop: bool, jobs_checked: int) -> int:
    """Of one workflow, whose steps' names start with `prefix`. Returns the jobs that are known of so far."""
    with naming_step(prefix[:-1] or MAIN_STEP):
        check_depth(prefix.count(".") + 1)
        if not steps:
            raise InvalidError("the workflow has no steps")
    for name, step in steps.items():
        with naming_step(prefix + name):
            check_links(name, step, steps)
    with naming_step(prefix[:-1] or MAIN_STEP):
        step_order(steps)
    jobs, swept = 0, as_swept(steps)
    for name, step in steps.items():
        with naming_step(prefix + name):
            check_flow(step, steps, is_inner=bool(prefix), in_loop=in_loop)
            jobs += check_step(name, swept[name], jobs_checked)
        if step.workflow is not None:
            jobs += _check_steps(step.workflow.steps, f"{prefix}{name}.", in_loop or bool(step.until), jobs_checked)
        check_job_count(jobs)
    return jobs
