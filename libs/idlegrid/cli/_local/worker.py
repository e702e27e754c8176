"""`idlegrid worker` hands over to the worker's own program, which so carries none of the client in its memory."""

import os
import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_PROGRAM = [sys.executable, "-P", "-m", "idlegrid_worker"]


class _HandOver(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def invoke(self, ctx: click.Context) -> None:
        command = [*_PROGRAM, *ctx.args]
        if os.name == "posix":
            os.execv(sys.executable, command)
        # Windows has no exec: its imitation returns to the shell at once.
        import signal
        import subprocess

        with subprocess.Popen(command) as process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        ctx.exit(process.returncode)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """Asks that program as click's script for zsh would, which is answered in three lines for each."""
        import shlex
        import subprocess

        from click.shell_completion import CompletionItem

        words = ["worker", *ctx.args, incomplete]
        asking = {"COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)}
        asking["_IDLEGRID_WORKER_COMPLETE"] = "zsh_complete"
        lines = subprocess.run(_PROGRAM, env=os.environ | asking, capture_output=True).stdout.decode().splitlines()
        answers = zip(lines[::3], lines[1::3], lines[2::3], strict=False)
        return [CompletionItem(value, kind, None if help == "_" else help) for kind, value, help in answers]


worker = _HandOver("worker")
