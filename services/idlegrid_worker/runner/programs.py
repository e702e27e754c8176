"""Finds a job's program, and explains why it would not start."""

import os

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner.sandbox import GATE

_NAMES_LISTED = 10


def locate(name: str, search_path: str) -> str:
    """The program's path, seen from the current folder."""
    candidates = [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in search_path.split(os.pathsep)]
    for candidate in candidates:
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    raise JobError(Reason.PROGRAM_NOT_FOUND, why_absent(name, candidates, search_path))


def input_path(stdin: str | None) -> str:
    if stdin is not None and not os.path.isfile(stdin):
        raise JobError(Reason.INPUT_MISSING, f"standard input {stdin!r} is not a file in the job's folder")
    return stdin or os.devnull


def is_bare_script(program: str) -> bool:
    """Text without a #! line, which a shell would hand to sh."""
    head = _head(program)
    return not head.startswith((b"#!", b"\x7fELF", b"MZ")) and b"\0" not in head


def script_fault(program: str, search_path: str) -> JobError | None:
    """What is wrong with the program's #! line, if anything."""
    if not (line := _interpreter_line(program)):
        return None
    interpreter, *arguments = line[2:].split() or [""]
    if os.path.basename(interpreter) == "env" and len(arguments) == 1 and not arguments[0].startswith("-"):
        interpreter = arguments[0]
    if line.endswith("\r") or _can_run(interpreter, search_path):
        return line_ending_fault(program)
    cause = f"names the interpreter {interpreter!r} in its #! line, which the worker does not have{_if_hidden()}"
    return JobError(Reason.PROGRAM_NOT_FOUND, f"the script {program!r} {cause}")


def line_ending_fault(program: str) -> JobError | None:
    if not _interpreter_line(program).endswith("\r"):
        return None
    cause = "has Windows line endings (CRLF) in its #! line; convert it, for example with dos2unix"
    return JobError(Reason.PROGRAM_NOT_FOUND, f"the script {program!r} {cause}")


def interpreter_fault(name: str, search_path: str) -> JobError | None:
    return script_fault(locate(name, search_path), search_path) if _can_run(name, search_path) else None


def start_fault(program: str, search_path: str, error: OSError) -> JobError:
    """For a program that exists, and that the system refused."""
    cause = "its loader is missing" if isinstance(error, FileNotFoundError) else error.strerror
    return script_fault(program, search_path) or JobError(
        Reason.PROGRAM_NOT_FOUND,
        f"{program!r} cannot be started on the worker ({cause}); check that it was built for the worker's platform",
    )


def why_absent(name: str, candidates: list[str], search_path: str) -> str:
    for candidate in candidates:
        if os.path.isfile(candidate):
            return f"{candidate!r} is not executable; give it the run bit (chmod +x), or name its interpreter first"
    if os.path.isdir(name):
        return f"{name!r} is a folder, not a program"
    if os.path.isabs(name):
        return f"the worker has no program {name!r}; send it as an input or a module{_if_hidden()}"
    if "/" in name:
        return f"there is no program {name!r} in the job's folder; send it as an input"
    if os.path.isfile(name):
        return f"{name!r} is not on the worker's PATH; write ./{name} to run the one in the job's folder"
    # Only a module puts a folder and then its bin/ first.
    root, *others = search_path.split(os.pathsep)
    if " " not in name and others[:1] == [f"{root}/bin"] and os.path.isdir(root):
        held = _listing(root) + (f"; its bin/ holds {_listing(others[0])}" if os.path.isdir(others[0]) else "")
        return f"{name!r} is not in the module's root or bin/, nor on the worker's PATH; the root holds {held}"
    if " " in name:
        return f"{name!r} is not on the worker's PATH; to run a command line, use --shell"
    return f"{name!r} is not on the worker's PATH; install it there, or send it as a module{_if_hidden()}"


def _if_hidden() -> str:
    advice = ". The sandbox hides the machine's folders other than its system software; the worker's --share shows one"
    return advice if os.path.isdir(GATE) else ""


def _listing(folder: str) -> str:
    names = [name + "/" * os.path.isdir(f"{folder}/{name}") for name in sorted(os.listdir(folder))]
    return ", ".join(names[:_NAMES_LISTED]) + ", ..." * (len(names) > _NAMES_LISTED) or "nothing"


def _can_run(name: str, search_path: str) -> bool:
    try:
        locate(name, search_path)
    except JobError:
        return False
    return True


def _interpreter_line(program: str) -> str:
    line = _head(program).partition(b"\n")[0].decode(errors="replace")
    return line if line.startswith("#!") else ""


def _head(program: str) -> bytes:
    try:
        with open(program, "rb") as file:
            return file.read(512)
    except OSError:
        return b"\0"
