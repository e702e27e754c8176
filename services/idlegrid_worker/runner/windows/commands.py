"""How Windows is told what to run: one line of text, which each program splits by itself."""

import ntpath
import os
import re
import subprocess
from collections.abc import Mapping

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner.programs import why_absent

_BATCH_ENDINGS = (".bat", ".cmd")
_ENDINGS = (".com", ".exe", *_BATCH_ENDINGS)
_POSIX_SHELLS = ("bash.exe", "sh.exe")
_PLAIN_WORD = re.compile(r"[\w#$*+\-./:?@\\]+")
_PATH_VARIABLES = ("PATH", "PWD", "TMPDIR", "TMP", "TEMP", "IDLEGRID_MODULE", "_CONDOR_SCRATCH_DIR", "_CONDOR_JOB_IWD")

_LONGEST_LINE = 32_766
_LONGEST_FOR_A_SHELL = 8_000
"""Soon after that cmd refuses the line, and bash cuts an argument short without a word."""

# cmd has no escape for % on its command line. But it expands the line only once, so a variable can stand for one.
_PERCENT = "IDLEGRID_PERCENT"


def job_environment(system: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Names are one whatever their case, and many programs take a forward slash for an option."""
    variables = {name.upper(): value for name, value in own.items()}
    variables |= {name: variables[name].replace("/", "\\") for name in _PATH_VARIABLES if name in variables}
    temporary = dict.fromkeys(("TEMP", "TMP"), variables["TMPDIR"])
    return {**system, **temporary, **variables, _PERCENT: "%"}


def locate(name: str, search_path: str) -> str:
    """As on other systems, the current folder is searched only for a name such as ./program."""
    path = name.replace("\\", "/")
    folders = [folder.strip('"') for folder in search_path.split(os.pathsep) if folder]
    stems = [path] if "/" in path else [f"{folder}/{path}" for folder in folders]
    endings = ("",) if path.lower().endswith(_ENDINGS) else _ENDINGS
    for candidate in (stem + ending for stem in stems for ending in endings):
        if os.path.isfile(candidate):
            return candidate
    if found := next(filter(os.path.isfile, stems), None):
        raise JobError(
            Reason.PROGRAM_NOT_FOUND,
            f"{found!r} is not a program for Windows, whose name would end in .exe, .com, .bat or .cmd;"
            " for a script, name its interpreter first",
        )
    here = next((path + ending for ending in endings if os.path.isfile(path + ending)), path)
    raise JobError(Reason.PROGRAM_NOT_FOUND, why_absent(here, [], search_path.replace("\\", "/")))


def command_line(program: str, arguments: list[str], system_root: str) -> tuple[str, str]:
    """The file to start, and a line from which it gets just these arguments."""
    program, longest = ntpath.normpath(program), _LONGEST_LINE
    if ntpath.basename(program).lower() in _POSIX_SHELLS:
        line, longest = " ".join([f'"{program}"', *map(_shell_word, arguments)]), _LONGEST_FOR_A_SHELL
    elif program.lower().endswith(_BATCH_ENDINGS):
        words = " ".join(map(_batch_word, [program, *arguments]))
        line, longest = f'cmd.exe /d /v:off /s /c "{words}"', _LONGEST_FOR_A_SHELL
        program = ntpath.join(system_root, "System32", "cmd.exe")
    else:
        line = subprocess.list2cmdline([program, *arguments])
    if len(line.encode("utf-16-le", errors="replace")) > 2 * longest:
        message = f"the command is too long for Windows, where its limit is {longest:,} characters; pass it in a file"
        raise JobError(Reason.INPUT_INVALID, message)
    return program, line


def _shell_word(text: str) -> str:
    """Git's, MSYS2's and Cygwin's shells expand what is not in quotes, and halve every run of backslashes."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _batch_word(text: str) -> str:
    if re.search(r'["\r\n]', text):
        raise JobError(
            Reason.INPUT_INVALID,
            f"a batch file cannot safely be given {text[:60]!r}, which has a double quote or a line break in it;"
            " pass that in a file or a variable",
        )
    if _PLAIN_WORD.fullmatch(text):
        return text
    # A program that is handed the word would take a last backslash to escape the quote.
    return '"' + re.sub(r"\\+\Z", r"\g<0>\g<0>", text).replace("%", f"%{_PERCENT}%") + '"'
