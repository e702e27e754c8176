"""What can be told only once a step's module is known: whether one of its builds could run the step."""

from collections.abc import Iterator, Mapping

from idlegrid_model.checks.combinations import check_combinations
from idlegrid_model.checks.naming import step_prefix
from idlegrid_model.errors import InvalidError
from idlegrid_model.modules import Module
from idlegrid_model.placeholders import fill
from idlegrid_model.platforms import WASM
from idlegrid_model.shapes import shape_of
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.template import Template
from idlegrid_model.units import format_size
from idlegrid_model.volunteers import JOB_DISK
from idlegrid_model.wasi import MOST_MEMORY
from idlegrid_model.wasm import SUFFIX, platforms_for, program_names


def check_modules(workflow: Workflow, modules: Mapping[str, Module]) -> None:
    if modules:
        check_combinations(workflow, modules)
    for name, step in workflow.walk():
        if step.module or step.volunteers:
            for fault in _faults(step, modules.get(step.module or "")):
                raise InvalidError(step_prefix(name) + fault)


def suits_browsers(template: Template) -> bool:
    return template.volunteers and not (
        template.shell
        or template.image
        or template.network
        or template.ranks
        or template.gpus
        or template.saving
        or template.transfer
        or template.key_id
        or template.mount
    )


def _faults(step: Step, module: Module | None) -> Iterator[str]:
    if module is None:
        yield f"volunteers run only WebAssembly, so it needs a module with a {WASM} build"
        return
    if platforms_for(step, module) != (WASM,):
        return
    if (build := module.builds.get(WASM)) is None:
        yield f"volunteers run only WebAssembly, and {module.reference} has no {WASM} build; add one"
        return
    command = fill(step.run[0], step.values) if step.run else ""
    is_known = step.volunteers or "{" not in command
    if is_known and not build.archive and build.file.path not in program_names(command):
        program = build.file.path.removesuffix(SUFFIX)
        yield f"the {WASM} build of {module.reference} is the one program {program!r}, so it cannot run {command!r}"
    if step.volunteers:
        yield from _faults_for_volunteers(step, module)


def _faults_for_volunteers(step: Step, module: Module) -> Iterator[str]:
    if module.builds[WASM].archive:
        yield f"volunteers run a build that is one {SUFFIX} file, and that of {module.reference} is an archive"
    if step.memory_bytes > MOST_MEMORY:
        yield f"a job in a browser has {format_size(MOST_MEMORY)} of memory at most; ask for less"
    if (needed := step.disk_bytes + shape_of("", step, None, module).input_bytes) > JOB_DISK:
        most = format_size(JOB_DISK)
        yield f"a browser holds {most} of a job's files, and its inputs and disk come to {format_size(needed)}"
