"""The parts of a desktop that tests set up, and a view of the machine that has no others."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
from typing import NamedTuple

import pytest

from tests.idlegrid_worker.scripted_grid import WORKER

_display_numbers = itertools.count(1000 + os.getpid() % 5000 * 10)


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"install {' and '.join(missing)}")


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()


class Display(NamedTuple):
    number: int
    server: subprocess.Popen
    cookie_file: str

    def input(self, *words):
        env = os.environ | {"DISPLAY": f":{self.number}", "XAUTHORITY": self.cookie_file}
        subprocess.run(["xdotool", *words], env=env, check=True)


def write_cookie(path, number):
    need("xauth")
    subprocess.run(
        ["xauth", "-f", path, "add", f":{number}", ".", os.urandom(16).hex()], capture_output=True, check=True
    )
    return str(path)


@contextlib.contextmanager
def running_display(folder, *options, number=None):
    """It admits only those who have its cookie."""
    need("Xvfb", "xdotool")
    number = number or next(_display_numbers)
    cookie_file = write_cookie(folder / f"cookie-{os.urandom(4).hex()}", number)
    command = ["Xvfb", f":{number}", "-auth", cookie_file, "-displayfd", "1", "-noreset", "-screen", "0", "64x64x8"]
    with running([*command, "-extension", "GLX", *options], stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"%d\n" % number
        yield Display(number, server, cookie_file)


def lay_out_supplies(folder, **supplies):
    """As in /sys/class/power_supply. Each file changes at once."""
    for name, facts in supplies.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for fact, value in facts.items():
            (draft := folder / name / "draft").write_text(f"{value}\n")
            draft.replace(folder / name / fact)


def with_view(*options):
    """What goes before a command, for it to see the machine as bubblewrap's options change it."""
    need("bwrap")
    return ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", *map(str, options), "--"]


def owner_command(verb, folder, *options):
    done = subprocess.run([*WORKER, verb, "--dir", folder, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in options else done.stdout
