import subprocess
import sys

import pytest

COMMAND = """
import io, signal, sys, time
import click
from idlegrid import cli

class Response(io.IOBase):
    def close(self):
        signal.raise_signal(signal.SIGINT)

@click.command()
def wait():
    try:
        {press}
        time.sleep(30)
    except KeyboardInterrupt:
        time.sleep(0.2)
        print("tidied up")
        raise

signal.signal(signal.SIGINT, signal.default_int_handler)
cli._root.get_command = lambda ctx, name: wait
cli.main(["wait"])
"""


@pytest.mark.parametrize("press", ["signal.raise_signal(signal.SIGINT)", "Response()"])
def test_ctrl_c_takes_effect_once_even_if_it_lands_in_a_finalizer(press):
    done = subprocess.run([sys.executable, "-c", COMMAND.format(press=press)], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "tidied up\n", "")
