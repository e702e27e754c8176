"""The bash script that does on a worker what Snakemake does around a rule's command."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from idlegrid._display.text import printable
from idlegrid._snakemake.errands import Errand, Task
from idlegrid._snakemake.places import JOB_MARK, ROOT_MARK, TMP_MARK, TREE, marked

SCRIPT = "job.sh"
TIMINGS = "timings"

PYTHON_VARIABLE = "IDLEGRID_PYTHON"
"""The worker's own Python, for a job that needs it."""

EMPTY_MARK = ".idlegrid-empty"
"""The grid keeps only files, so a file of this name stands for its empty folder."""

_VARIABLES = {ROOT_MARK: '"$root"', JOB_MARK: '"$job"', TMP_MARK: '"$tmp"'}
_MARKS = re.compile(f"({'|'.join(_VARIABLES)})")

_SMALL_BLOCKS = 2048
"""Of 512 bytes."""

_HEAD = f"""\
job=$PWD root=$PWD/{TREE} tmp=${{TMPDIR:-/tmp}} links=
made() {{
    [ -e "$1" ] || {{ printf 'the rule did not make its output %s\\n' "${{1#"$root"}}" >&2; exit 1; }}
}}
keep() {{
    [ ! -d "$1" ] || find "$1/" -type d -empty -exec sh -c 'for d; do : > "$d/{EMPTY_MARK}"; done' sh {{}} +
}}
renew() {{
    if [ -d "$1" ]; then find "$1/" -type f -exec touch {{}} +; else touch "$1"; fi
}}
name_plainly() {{
    case ${{!1}} in *[![:alnum:]/._@+-]*) ;; *) return 0 ;; esac
    [ "$links" ] || links=$(mktemp -d /tmp/idlegrid-XXXXXXXX 2>/dev/null) || return
    mkdir -p "${{!1}}" && ln -s "${{!1}}" "$links/$1" && printf -v "$1" %s "$links/$1"
}}
refuse() {{
    printf 'the path %s would need quotes in the rule, and no link to it can be made in /tmp: %s\\n' \\
        "$1" 'give this worker a plainer --dir' >&2
    exit 1
}}
drop_links() {{
    [ "$links" ] || return 0
    find "$job" -type l -print0 | while IFS= read -r -d '' link; do
        to=$(readlink "$link")
        for name in "$links"/*; do
            case $to in "$name"/*) ln -sfn "$(readlink "$name")${{to#"$name"}}" "$link" ;; esac
        done
    done
    rm -f "$links"/*; rmdir "$links"
}}
warn_of_root() {{
    find -H "$@" -type f -size -{_SMALL_BLOCKS} -exec grep -lF -e "$root" -e "$job/{TREE}" {{}} + | head -n 3 |
    while IFS= read -r file; do
        printf 'idlegrid: warning: the output %s holds a path under %s, which exists only on the worker. %s\\n' \\
            "${{file#"$root"}}" "$root" 'Use relative paths, or `localrule: True`' >&2
    done
}}
trap 'status=$?; [ $status = 0 ] || print_logs; drop_links; exit $status' EXIT
trap 'exit 143' TERM
trap 'exit 1' USR1"""


def log_heading(log: str) -> str:
    """The grid keeps no file of a failed job, so its logs follow its standard output, each under such a line."""
    return f"\n==> idlegrid: the rule's log {printable(ascii(log))} <==\n"


def script_for(errand: Errand, folder: str, empty_folders: Iterable[str] = ()) -> str:
    """`folder` is Snakemake's working folder."""
    written = [path for task in errand.tasks() for path in (*task.outputs, *task.pipes, *task.logs)]
    # In a/../b, a must exist.
    winding = [path for path in errand.inputs if ".." in path.split("/")]
    folders = {posixpath.dirname(path.rstrip("/")) or "." for path in written + winding} | {".", *empty_folders}
    lines = [
        _HEAD,
        "print_logs() {",
        *(
            f"    printf %s {quoted(log_heading(log))}; cat {_path(posixpath.join(folder, log))} 2>/dev/null"
            for log in errand.logs()
        ),
        "    :\n}",
        *_plain_names(errand),
        f"mkdir -p {_path(folder)} && cd {_path(folder)} && mkdir -p {' '.join(map(_path, sorted(folders)))} || exit",
    ]
    first = 0
    for stage in errand.stages:
        lines += _stage(stage, first)
        first += len(stage)
    if outputs := errand.outputs():
        lines.append(f"warn_of_root {' '.join(map(_path, outputs))}")
    lines += [f"keep {_path(path)}" for path in errand.products()]
    return "\n".join([*lines, "exit 0\n"])


def empty_folders_in(paths: Iterable[str]) -> Iterator[str]:
    return (folder for path in paths for folder, folders, files in os.walk(path) if not folders and not files)


def quoted(text: str) -> str:
    """As one word of bash, in which the marks have become what they stand for."""
    return "".join(_VARIABLES.get(part) or shlex.quote(part) for part in _MARKS.split(text) if part) or "''"


def _path(path: str) -> str:
    return quoted(marked(path) if path.startswith("/") else f"./{path}")


def _plain_names(errand: Errand) -> Iterator[str]:
    """A mark is left bare by `{input:q}`, so what it stands for must need no quotes either."""
    for mark, name in ((ROOT_MARK, "root"), (TMP_MARK, "tmp")):
        if users := [command for task in errand.tasks() for command in task.commands if mark in command.text]:
            is_needed = not all(command.quotes_marks for command in users)
            yield f"name_plainly {name}" + f' || refuse "${name}"' * is_needed


def _stage(tasks: list[Task], first: int) -> Iterator[str]:
    yield from (f"mkfifo {_path(pipe)} || exit" for task in tasks for pipe in task.pipes)
    # If one end of a pipe fails, the other may never be opened.
    ending = "|| exit" if len(tasks) == 1 else "|| kill -USR1 $$ &"
    for number, task in enumerate(tasks, start=first):
        yield "("
        yield from (f"export {quoted(f'{name}={value}')}" for name, value in task.environment.items())
        yield from _commands(task, number)
        yield f") {ending}"
    if len(tasks) > 1:
        yield "wait"
    for task in tasks:
        yield from (f"renew {_path(path)}" for path in task.touched)
        yield from (f"made {_path(path)}" for path in task.outputs)
        yield from (f"[ -e {_path(log)} ] || : > {_path(log)}" for log in task.logs)


def _commands(task: Task, number: int) -> Iterator[str]:
    for command in task.commands:
        file = quoted(f"{JOB_MARK}/task-{number}{command.suffix}")
        yield f"printf %s {quoted(command.text)} > {file} || exit"
        run = " ".join([*map(quoted, command.program), file])
        if task.timed:
            yield f"TIMEFORMAT='{number} %R %U %S'"
            run = f'{{ time {run} 2>&3 3>&-; }} 3>&2 2>>"$job/{TIMINGS}"'
        yield f"{run} || exit"
