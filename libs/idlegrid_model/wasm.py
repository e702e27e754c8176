"""Which of a module's builds a job runs, and what a step cannot ask of WebAssembly or of a volunteer's browser."""

from collections.abc import Iterator

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.modules import Build, Module
from idlegrid_model.platforms import WASM
from idlegrid_model.spec import Step

SUFFIX = ".wasm"


def platforms_for(step: Step, module: Module) -> tuple[str, ...]:
    """Of the builds that its jobs may run. Volunteers' answers are compared with others', so all run the same."""
    if step.volunteers:
        return (WASM,)
    if WASM in module.builds and len(module.builds) > 1 and any(beyond_wasm(step)):
        return tuple(sorted(module.builds.keys() - {WASM}))
    return tuple(sorted(module.builds))


def build_for(step: Step, module: Module, platform: str | None) -> Build | None:
    """For a worker of this platform."""
    own = None if step.volunteers else module.builds.get(platform or "")
    return own or module.builds.get(WASM)


def beyond_wasm(step: Step) -> Iterator[str]:
    """What it asks that no WASI program can do."""
    if step.shell is not None:
        yield "has no shell; give the command and its arguments (run), with stdin and outputs for its files"
    if step.image is not None:
        yield "runs in no container; leave out image"
    if step.mpi:
        yield "has no MPI; leave out mpi"
    if step.gpus:
        yield "cannot use a GPU; leave out gpus"
    if step.network:
        yield "cannot use the network; leave out network"
    if AUTO in step.checkpoint_paths:
        yield "has no process image to save; name the files in which the program saves, in place of auto"


def program_names(command: str) -> tuple[str, str]:
    """The files that a command may mean."""
    return command + SUFFIX, command
