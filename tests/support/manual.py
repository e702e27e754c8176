"""The commands in the manual's pages, and a reader who types them.

A command is a statement in an `sh` block, a `$ ` line in a `console` block, or a whole `python` block. A block that no
test can run has `<!-- not run: REASON -->` on the line before it.
"""

import os
import re
import shlex
import signal
import subprocess
import textwrap
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)
RUNNABLE = ("sh", "console", "python")

_BLOCK = re.compile(
    r"^(?: *<!-- not run: (?P<excuse>[^\n]+?) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    excuse: str | None

    @property
    def is_to_be_run(self):
        return self.language in RUNNABLE and not self.excuse

    def statements(self):
        if self.language == "python":
            return [self.text]
        statements, pending = [], ""
        for line in self.text.splitlines():
            if pending or (self.language == "sh" and line.strip() and not line.startswith("#")):
                pending += f"{line}\n"
            elif self.language == "console" and line.startswith("$ "):
                pending = f"{line[2:]}\n"
            if pending and _is_complete(pending):
                statements.append(pending)
                pending = ""
        assert not pending, f"bash cannot read {pending!r}"
        return statements


def blocks(page):
    found = _BLOCK.finditer((ROOT / page).read_text(encoding="utf-8"))
    return [Block(each["language"], textwrap.dedent(each["text"]), each["excuse"]) for each in found]


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text(encoding="utf-8"))


def _is_complete(text):
    if text.endswith("\\\n"):
        return False
    return not subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True).stderr


class Reader:
    """Types one page's commands into one terminal, which keeps its variables, functions and folder between them.

    Each method takes the first command that is left and contains `text`.
    """

    def __init__(self, page, folder, env):
        self.page = page
        self.stand_ins = {}
        """Whole words of the page, such as `17` or `TOKEN`, and what this reader types in their place."""

        self.prefix = ()
        """Wraps each command, to run it as another user or in another network."""

        self.left = [
            (block.language, each) for block in blocks(page) if block.is_to_be_run for each in block.statements()
        ]
        self.folder = folder
        self._env = env
        self._terminal = folder.with_name(f"{folder.name}.terminal")
        self._terminal.write_text("")
        self._cleanup = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def run(self, text="", *, status=0, input="", before=""):
        """`before` is what the page takes as read, in the command's own language. Returns the finished process."""
        __tracebackhide__ = True
        return self.type(self._take(text, before), status=status, input=input)

    def run_until(self, text):
        __tracebackhide__ = True
        while text not in self.left[0][1]:
            self.run()

    def run_rest(self):
        __tracebackhide__ = True
        while self.left:
            self.run()

    def start(self, text, **options):
        """For a command that stays in the foreground. It has a terminal of its own, which closes with the reader."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        process = subprocess.Popen(
            self._bash(self._take(text)), cwd=self.folder, env=self._env, text=True, start_new_session=True, **options
        )
        self._cleanup.callback(_close, process)
        return process

    def type(self, command, *, status=0, input=""):
        """Also for a command that is not on the page."""
        __tracebackhide__ = True
        state = "export -p; declare -f; printf 'cd %q\\n' \"$PWD\""
        remember = f"{{ {state}; }} > {shlex.quote(str(self._terminal))}"
        script = self._bash(f"trap {shlex.quote(remember)} EXIT\n{command}")
        done = subprocess.run(script, cwd=self.folder, env=self._env, input=input, capture_output=True, text=True)
        assert done.returncode == status, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def save(self, text, name):
        """Save the page's first block that contains `text` as a file."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(next(block.text for block in blocks(self.page) if text in block.text), encoding="utf-8")
        return path

    def _take(self, text, before=""):
        found = next((each for each in self.left if text in each[1]), None)
        assert found, f"{self.page} has no command left with {text!r}"
        self.left.remove(found)
        language, command = found
        if self.stand_ins:
            words = "|".join(map(re.escape, sorted(self.stand_ins, key=len, reverse=True)))
            whole = rf"(?<![^\W_])(?:{words})(?![^\W_])"
            command = re.sub(whole, lambda word: str(self.stand_ins[word[0]]), command)
        command = f"{before}\n{command}"
        return f"python -c {shlex.quote(command)}" if language == "python" else command

    def _bash(self, command):
        script = f". {shlex.quote(str(self._terminal))}\nset -a -o pipefail\n{command}"
        return [*map(str, self.prefix), "bash", "-c", script]


def _close(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    if process.stdout:
        process.stdout.close()
