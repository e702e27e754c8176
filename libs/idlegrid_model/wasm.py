"""Which of a module's builds a job runs, and what a step cannot ask of WebAssembly or of a volunteer's browser."""

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.modules import Build, Module
from idlegrid_model.platforms import WASM
from idlegrid_model.spec import Step

SUFFIX = ".wasm"


def platforms_for(step: Step, module: Module) -> tuple[str, ...]:
    """Of the builds that its jobs may run. Volunteers' answers are compared with others', so all run the same."""
    if step.volunteers:
        return (WASM,)
    if WASM in module.builds and len(module.builds) > 1 and _needs_a_native_build(step):
        return tuple(sorted(module.builds.keys() - {WASM}))
    return tuple(sorted(module.builds))


def build_for(step: Step, module: Module, platform: str | None) -> Build | None:
    """For a worker of this platform."""
    own = None if step.volunteers else module.builds.get(platform or "")
    return own or module.builds.get(WASM)


def _needs_a_native_build(step: Step) -> bool:
    """It asks what no WASI program can do. The table of conflicts has the reasons."""
    return any((step.shell, step.image, step.mpi, step.gpus, step.network, AUTO in step.checkpoint_paths))


def program_names(command: str) -> tuple[str, str]:
    """The files that a command may mean."""
    return command + SUFFIX, command
