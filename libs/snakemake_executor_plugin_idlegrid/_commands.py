"""What a rule's `shell:`, `script:`, `wrapper:` or `run:` comes to on a worker."""

import inspect
import io
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from snakemake import script as scripts
from snakemake.iocontainers import Params, ResourceList, Snakemake
from snakemake.shell import shell
from snakemake.sourcecache import LocalSourceFile, SourceFile
from snakemake.utils import QuotedFormatter, SequenceFormatter
from snakemake.wrapper import get_script

from idlegrid import InvalidError
from idlegrid._snakemake.errands import Command
from idlegrid._snakemake.places import TMP_MARK, Relocation, marked
from snakemake_executor_plugin_idlegrid import _python
from snakemake_executor_plugin_idlegrid._mentions import texts_in
from snakemake_executor_plugin_idlegrid._refusals import UnsupportedError

_INTERPRETERS = {
    "bash": (scripts.BashScript, ("bash",), ".sh"),
    "r": (scripts.RScript, ("Rscript", "--vanilla"), ".R"),
    "julia": (scripts.JuliaScript, ("julia",), ".jl"),
}


class Script(NamedTuple):
    source_file: Any
    source: str
    language: str
    path: str
    """Absolute. For one from elsewhere, in Snakemake's cache."""


class Action:
    """Of one job. `attach` sends bytes along with it, and returns their path on the worker."""

    def __init__(self, job: Any, attach: Callable[[bytes], str]) -> None:
        self._job = job
        self._rule = job.rule
        self._attach = attach

    @cached_property
    def script(self) -> Script | None:
        rule, workflow = self._rule, self._rule.workflow
        if rule.is_wrapper:
            path, base = get_script(rule.wrapper, workflow.sourcecache, workflow.workflow_settings.wrapper_prefix), None
            if not isinstance(path, SourceFile):
                raise InvalidError(f"its wrapper {rule.wrapper!r} could not be fetched")
        elif rule.is_script:
            path, base = str(rule.script) if isinstance(rule.script, Path) else rule.script, rule.basedir
        else:
            return None
        found, source, language, is_local, cached = scripts.get_source(
            path, workflow.sourcecache, base, self._job.wildcards, self._job.params
        )
        if language != "python" and language not in _INTERPRETERS:
            raise UnsupportedError(
                f"scripts such as {found.get_filename()!r} are not supported, only .py, .R, .jl and .sh"
            )
        path = found.get_path_or_uri(secret_free=True) if is_local else cached
        return Script(found, source, language, os.path.abspath(path))

    @property
    def python(self) -> _python.Wanted | None:
        if self._job.is_run:
            return _python.THIS_VERSION
        return _python.ANY_VERSION if self.script and self.script.language == "python" else None

    def texts(self) -> Iterator[str]:
        """In which it may name files."""
        yield from texts_in(self._job.params)
        if self._job.is_shell:
            yield self._formatted(self._values(str, 0))
        elif self._job.is_run:
            yield from _python.constants_in(self._rule.run_func.__code__)

    def commands(self, relocate: Relocation) -> list[Command]:
        repeats = range(self._job.benchmark_repeats) if self._job.benchmark else [None]
        return [self._command(self._values(marked, repeat), relocate) for repeat in repeats]

    def _command(self, values: dict[str, Any], relocate: Relocation) -> Command:
        if self._job.is_shell:
            program = os.path.basename(values["resources"].get("shell_exec") or shell.get_executable() or "sh")
            parts = (shell._get_process_prefix(program), self._formatted(values), shell._process_suffix)
            return Command((program,), relocate(" ".join(parts).strip()) + "\n")
        if self.python is not None:
            return _python.command(self.python, self._attach(_python.pickled(self._call(values), relocate)))
        if self.script is None:
            return Command(("bash",), "")
        kind, interpreter, suffix = _INTERPRETERS[self.script.language]
        known = {**self._script_values(values), "path": LocalSourceFile(self.script.path), "source": self.script.source}
        writer = kind(**{name: known.get(name) for name in inspect.signature(kind).parameters})
        writer.write_script(relocate(writer.get_preamble()), written := io.BytesIO())
        return Command(interpreter, written.getvalue().decode(), suffix)

    def _call(self, values: dict[str, Any]) -> dict[str, Any]:
        """For `_on_worker`."""
        if self.script is None:
            function = self._rule.run_func
            names = list(inspect.signature(function).parameters)[:-1]
            return {
                "function": _python.portable(function),
                "arguments": {name: values.get(name) for name in names},
                "shell": (shell._process_prefix, shell._process_suffix),
            }
        handle = Snakemake(**self._script_values(values), scriptdir=marked(os.path.dirname(self.script.path)))
        return {"script": marked(self.script.path), "snakemake": handle}

    def _script_values(self, values: dict[str, Any]) -> dict[str, Any]:
        same = ("output", "params", "wildcards", "threads", "resources", "log", "bench_iteration")
        config = self._rule.run_func.__globals__["config"]
        return {name: values[name] for name in same} | {
            "input_": values["input"],
            "config": config,
            "rulename": self._rule.name,
        }

    def _values(self, place: Callable[[str], str], repeat: int | None) -> dict[str, Any]:
        """What Snakemake gives a rule's body."""
        job = self._job
        files = {name: getattr(job, name)._plainstrings() for name in ("input", "output", "log")}
        return {
            **{name: type(paths)(toclone=paths, custom_map=place) for name, paths in files.items()},
            "params": Params(toclone=job.params),
            "wildcards": job.wildcards,
            "threads": job.threads,
            "resources": ResourceList(fromdict={**dict(job.resources.items()), "tmpdir": TMP_MARK}),
            "rule": self._rule.name,
            "jobid": job.jobid,
            "bench_iteration": repeat,
        }

    def _formatted(self, values: dict[str, Any]) -> str:
        formatter = SequenceFormatter(separator=" ", element_formatter=QuotedFormatter())
        return str(formatter.vformat(self._rule.shellcmd, (), self._rule.run_func.__globals__ | values))
