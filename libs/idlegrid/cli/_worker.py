"""`idlegrid worker` hands over to the worker's own program, which so carries none of the client in its memory."""

import os
import sys

import click


class _HandOver(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def invoke(self, ctx: click.Context) -> None:
        command = [sys.executable, "-P", "-m", "idlegrid_worker", *ctx.args]
        if os.name == "posix":
            os.execv(sys.executable, command)
        # Windows has no exec: its imitation returns to the shell at once.
        import signal
        import subprocess

        with subprocess.Popen(command) as process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        ctx.exit(process.returncode)


worker = _HandOver("worker")
