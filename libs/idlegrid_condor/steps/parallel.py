"""The parallel universe, whose nodes are the ranks of one MPI job."""

import posixpath
from collections.abc import Iterable

from idlegrid_condor.language.marks import NODE, shown
from idlegrid_condor.language.quoting import unquoted
from idlegrid_condor.language.settings import Settings
from idlegrid_model.gangs import Ending
from idlegrid_model.limits import MAX_RANKS
from idlegrid_model.words import shortened

_POLICY = "my.parallelshutdownpolicy"
_ENDINGS: dict[str, Ending] = {"WAIT_FOR_NODE0": "rank-0", "WAIT_FOR_ALL": "all"}

_MPICH_WRAPPER = "mp2script"
_OTHER_WRAPPERS = {"mp1script": "MPICH 1", "openmpiscript": "Open MPI"}

_WITH_NODE = (
    *("executable", "arguments", "shell", "environment", "input", "output", "error"),
    *("transfer_input_files", "transfer_output_files", "transfer_output_remaps"),
)
_NOT_FOR_NODES = {
    **dict.fromkeys(("container_image", "docker_image", "+singularityimage"), "its nodes do not run in containers"),
    "checkpoint_exit_code": "its nodes cannot be started again in place",
}
_ONE_FOLDER = "the nodes that are on one worker share a folder"


def is_parallel(universe: str) -> bool:
    return universe.lower() == "parallel"


def nodes_of(settings: Settings) -> int | None:
    """None in any other universe."""
    if not is_parallel(settings.get("universe", "")):
        if (settings.integer("machine_count", 0) or 1) > 1:
            raise settings.error("machine_count", "add universe = parallel; for one machine's CPUs use request_cpus")
        return None
    if (nodes := settings.integer("machine_count", 1, MAX_RANKS)) is None:
        raise settings.error("universe", "the parallel universe needs machine_count")
    return nodes


def ending_of(settings: Settings) -> Ending:
    if not is_parallel(settings.get("universe", "")):
        return "any-failure"
    typed = unquoted(settings.get(_POLICY, "WAIT_FOR_NODE0"))
    if typed.upper() not in _ENDINGS:
        raise settings.error(_POLICY, f"{shortened(typed)!r} is not supported; give WAIT_FOR_NODE0 or WAIT_FOR_ALL")
    # The wrapper's node 0 runs mpiexec, which waits for all ranks and fails with any.
    return "any-failure" if _executable(settings) == _MPICH_WRAPPER else _ENDINGS[typed.upper()]


def variables_of(settings: Settings) -> dict[str, str]:
    nodes = nodes_of(settings)
    return {} if nodes is None else {"_CONDOR_PROCNO": NODE, "_CONDOR_NPROCS": str(nodes)}


def is_wrapped(settings: Settings, arguments: list[str]) -> bool:
    """Whether the executable is the script that starts an MPICH program over ssh, which the grid does without."""
    if not is_parallel(settings.get("universe", "")):
        return False
    if (name := _executable(settings)) in _OTHER_WRAPPERS:
        raise settings.error(
            "executable",
            f"{name} starts {_OTHER_WRAPPERS[name]} over ssh, which workers do not have; build the program with the"
            " mpicc of MPICH 3 or later, and make it the executable",
        )
    if name != _MPICH_WRAPPER:
        return False
    if not arguments or arguments[0].startswith("-"):
        raise settings.error("executable", f"the first of {name}'s arguments must be the MPI program")
    program = shortened(shown(arguments[0]))
    settings.warn("executable", f"{name} is not run, since it needs ssh; the grid starts {program} on each node itself")
    return True


def check_commands(settings: Settings) -> None:
    for command, text in settings.texts.items() if is_parallel(settings.get("universe", "")) else ():
        if command in _NOT_FOR_NODES:
            raise settings.error(command, f"this is not supported in the parallel universe: {_NOT_FOR_NODES[command]}")
        if NODE in text and command not in _WITH_NODE:
            raise settings.error(command, "$(Node) is not supported here, since this is the same for all nodes")


def check_inputs(settings: Settings, command: str, paths: Iterable[str]) -> None:
    for path in paths:
        if NODE in path and NODE not in posixpath.basename(path):
            raise settings.error(command, f"{_ONE_FOLDER}, so $(Node) must be in the file's own name")


def check_remaps(settings: Settings, remaps: dict[str, str]) -> None:
    for name, target in remaps.items():
        if NODE in target and NODE not in name:
            message = f"{_ONE_FOLDER}, so each must write {shortened(name)} under a name of its own"
            raise settings.error("transfer_output_remaps", message)


def _executable(settings: Settings) -> str:
    return "" if "shell" in settings.texts else posixpath.basename(settings.get("executable", ""))
