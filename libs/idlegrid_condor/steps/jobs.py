"""What one job runs and which files it names: all the texts in which the jobs of one step may differ."""

import posixpath
from typing import NamedTuple

from idlegrid_condor.language import marks
from idlegrid_condor.language.context import is_on_windows
from idlegrid_condor.language.quoting import arguments_of, environment_of, files_of, remaps_of, unquoted
from idlegrid_condor.language.settings import Settings
from idlegrid_condor.steps import parallel
from idlegrid_model.checkpoints import AUTO
from idlegrid_model.checks import check_checkpoint_path
from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import CHANGED_FILES, clean_path
from idlegrid_model.words import shortened

INPUT_COMMANDS = ("transfer_input_files", "transfer_common_input", "public_input_files")

PLAIN_COMMANDS = frozenset(
    {
        *INPUT_COMMANDS,
        *("arguments", "environment", "shell", "java_vm_args", "input", "output", "error", "log", "output_directory"),
        *("transfer_output_files", "transfer_output_remaps", "transfer_checkpoint_files"),
    }
)
"""These mean the same whichever plain word stands in the place of a mark."""

JOB_COMMANDS = PLAIN_COMMANDS | {"executable", "initialdir", "jar_files"}

SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/")
"""The submitter's own programs there would not run on an image's libraries."""


class Job(NamedTuple):
    """Paths are as they were typed."""

    executable: str
    arguments: list[str]
    environment: dict[str, str]
    initialdir: str
    inputs: list[str]
    outputs: list[str] | None
    remaps: dict[str, str]
    stdin: str | None
    stdout: str | None
    stderr: str | None
    log: str | None

    run: list[str]
    program: str | None
    """The file to send, if there is one."""

    checkpoint: list[str]


def job_of(settings: Settings) -> Job:
    arguments = settings.read("arguments", arguments_of) or []
    inputs = [name for command in INPUT_COMMANDS for name in settings.read(command, files_of) or ()]
    outputs, variables = settings.read("transfer_output_files", _outputs), parallel.variables_of(settings)
    if (script := settings.get("shell")) is not None:
        executable, arguments = "/bin/sh", ["-c", script]
        program, run = None, [executable, *arguments]
    elif parallel.is_wrapped(settings, arguments):
        executable, *arguments = arguments
        sent = next((name for name in inputs if posixpath.basename(name) == posixpath.normpath(executable)), None)
        program = sent and posixpath.join(settings.get("initialdir", ""), sent)
        run = [_on_worker(executable, inputs), *arguments]
    else:
        executable = _executable(settings)
        program = executable if _is_sent(executable, settings) else None
        if is_java(settings):
            jars = files_of(settings.get("jar_files", "").replace(" ", ","))
            inputs, run = [*inputs, *jars], _java(settings, [program or "", *jars], arguments)
        else:
            run = [f"./{base_name(program, settings)}" if program else _on_worker(executable, inputs), *arguments]
    job = Job(
        executable=executable,
        arguments=arguments,
        environment=(settings.read("environment", _environment) or {}) | variables,
        initialdir=settings.get("initialdir", ""),
        inputs=inputs,
        outputs=outputs,
        remaps=_remaps(settings),
        stdin=_stream(settings, "input"),
        stdout=(stdout := _stream(settings, "output")),
        stderr=_stderr(settings, stdout),
        log=_stream(settings, "log"),
        run=run,
        program=program,
        checkpoint=_checkpoint(settings, outputs),
    )
    if variables:
        _check_for_nodes(job, settings)
    return job


def _check_for_nodes(job: Job, settings: Settings) -> None:
    parallel.check_inputs(settings, "executable", filter(None, [job.program]))
    parallel.check_inputs(settings, "input", filter(None, [job.stdin]))
    parallel.check_inputs(settings, "transfer_input_files", job.inputs)
    parallel.check_remaps(settings, job.remaps)
    if marks.NODE in "".join(job.environment):
        raise settings.error("environment", "$(Node) can be in a variable's value, but not in its name")
    if marks.NODE in "".join(job.checkpoint):
        message = "only node 0's worker saves a checkpoint; name its files in transfer_checkpoint_files"
        raise settings.error("transfer_output_files", message)


def base_name(path: str, settings: Settings) -> str:
    return posixpath.basename(path.replace("\\", "/") if is_on_windows(settings.context.folder) else path)


def is_url(path: str) -> bool:
    return "://" in path


def is_java(settings: Settings) -> bool:
    return settings.get("universe", "").lower() == "java"


def is_saved(settings: Settings) -> bool:
    at_eviction = settings.get("when_to_transfer_output", "").upper() == "ON_EXIT_OR_EVICT"
    return at_eviction or "checkpoint_exit_code" in settings.texts


def _has_image(settings: Settings) -> bool:
    return "docker_image" in settings.texts or "container_image" in settings.texts


def _executable(settings: Settings) -> str:
    if (executable := settings.get("executable")) is None:
        entry_point = "; an image's own entry point is not used" * _has_image(settings)
        raise settings.error("executable", f"there is nothing to run: add executable = PROGRAM{entry_point}")
    if is_url(executable):
        raise settings.error("executable", _no_urls(executable))
    return executable


def _is_sent(executable: str, settings: Settings) -> bool:
    if (typed := settings.get("transfer_executable")) is not None:
        # HTCondor looks only at the first letter, so that even `no` sends it.
        return not typed.lower().startswith("f")
    return not (_has_image(settings) and executable.startswith(SYSTEM_FOLDERS))


def _on_worker(executable: str, inputs: list[str]) -> str:
    """A bare name is looked up on the worker's PATH, unless it is one of the inputs."""
    if "/" in executable:
        return executable
    return f"./{executable}" if executable in map(posixpath.basename, inputs) else executable


def _java(settings: Settings, files: list[str], arguments: list[str]) -> list[str]:
    if not arguments:
        raise settings.error("universe", "the first of a Java job's arguments must be the class that has main")
    jars = [base_name(file, settings) for file in files if file and not file.endswith(".class")]
    class_path = (";" if is_on_windows(settings.context.folder) else ":").join([*dict.fromkeys(jars), "."])
    return ["java", "-classpath", class_path, *(settings.read("java_vm_args", arguments_of) or ()), *arguments]


def _environment(text: str) -> dict[str, str]:
    variables = environment_of(text)
    marks.without_cluster("".join(variables))
    return variables


def _stream(settings: Settings, command: str) -> str | None:
    path = settings.get(command)
    if path is None or path == "/dev/null" or (path.upper() == "NUL" and is_on_windows(settings.context.folder)):
        return None
    if is_url(path):
        raise settings.error(command, _no_urls(path))
    if path.rpartition("/")[2] in ("", ".", ".."):
        raise settings.error(command, f"{shortened(marks.shown(path))} is a folder; name a file")
    return path if settings.truth(f"transfer_{command}", default=True) else None


def _stderr(settings: Settings, stdout: str | None) -> str | None:
    """A worker joins the streams by their paths, and cannot tell that an absolute and a relative one are the same."""
    stderr = _stream(settings, "error")
    if stderr is None or stdout is None or stderr.startswith("/") == stdout.startswith("/"):
        return stderr
    paths = {settings.context.path(settings.get("initialdir", ""), each) for each in (stdout, stderr)}
    return stdout if len(paths) == 1 else stderr


def _outputs(text: str) -> list[str]:
    names = files_of(text)
    for name in names:
        if posixpath.normpath(name) != ".":
            clean_path(marks.shown(name).replace(marks.EDGE, ""))
    return names


def _remaps(settings: Settings) -> dict[str, str]:
    remaps = settings.read("transfer_output_remaps", remaps_of) or {}
    if url := next(filter(is_url, remaps.values()), None):
        raise settings.error("transfer_output_remaps", _no_urls(url))
    if folder := unquoted(settings.get("output_directory", "")):
        if is_url(folder):
            raise settings.error("output_directory", _no_urls(folder))
        remaps["."] = folder
    return remaps


def _checkpoint(settings: Settings, outputs: list[str] | None) -> list[str]:
    if not is_saved(settings):
        return []
    command = "transfer_checkpoint_files"
    names = settings.read(command, _outputs) or outputs or [CHANGED_FILES]
    try:
        return [_checkpoint_path(name) for name in names]
    except InvalidError as error:
        raise settings.error(command if command in settings.texts else "transfer_output_files", str(error)) from None


def _checkpoint_path(name: str) -> str:
    if posixpath.normpath(name) == CHANGED_FILES:
        return CHANGED_FILES
    check_checkpoint_path(name.replace(marks.EDGE, ""))
    return f"./{name}" if name == AUTO else name


def _no_urls(url: str) -> str:
    return f"a URL such as {shortened(marks.shown(url))} is not supported; name a file in the submit folder"
