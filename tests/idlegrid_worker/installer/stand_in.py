"""`stand_in.py ROOT TOOL ARGUMENT...` acts as one of a system's tools, on a temporary root and nowhere else.

As systemctl or launchctl it reads what was installed and starts a real worker from it. Under root, an
ordinary user's id stands for the worker's account.
"""

import codecs
import contextlib
import json
import os
import plistlib
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

_AS_ACCOUNT = "import runpy, sys; runpy.run_path(sys.argv[1])['main'](sys.argv[3:], shown=sys.argv[2:3])"
_ACCOUNT = "4242:4242"
_PATH_OPTIONS = ("--dir", "--join-file", "--policy")


def unit_command(unit):
    """By the rules of systemd.service(5) and systemd.syntax(7)."""
    [line] = re.findall(r"^ExecStart=(.*)$", unit, re.MULTILINE)
    words = [quoted or bare for quoted, bare in re.findall(r'"((?:[^"\\]|\\.)*)"|(\S+)', line)]
    program, *arguments = (codecs.escape_decode(word.encode())[0].decode() for word in words)
    specifiers_replaced = (re.sub("%(.)", lambda found: found[1].strip("hiu"), word) for word in arguments)
    return [program, *(re.sub(r"\$(\$)|\$\w+|\$\{\w+\}", r"\1", word) for word in specifiers_replaced)]


def stop(root):
    note = root / "pid"
    if note.exists():
        with contextlib.suppress(ProcessLookupError):
            process = os.pidfd_open(int(note.read_text()))
            signal.pidfd_send_signal(process, signal.SIGTERM)
            select.select([process], [], [], 30)
        note.unlink()


def _start(root, command):
    stop(root)
    (root / "command").write_text(json.dumps(command))
    rooted = [
        f"{root}{word}" if before in _PATH_OPTIONS and word.startswith("/") else word
        for before, word in zip(["", *command], command, strict=False)
    ]
    if os.getuid() == 0:
        rooted = [sys.executable, "-c", _AS_ACCOUNT, Path(__file__).parents[1] / "unprivileged.py", root, *rooted]
    env = {"PATH": "/usr/bin:/bin", "HOME": str(root / "home"), "IDLEGRID_CONTAINERS": "none"}
    with (root / "journal").open("ab") as log:
        worker = subprocess.Popen(rooted, env=env, cwd="/", stdout=log, stderr=log, start_new_session=True)
    (root / "pid").write_text(str(worker.pid))


def main(root, tool, *arguments):
    with (root / "calls").open("a") as calls:
        print(json.dumps([tool, *arguments]), file=calls)
    if (root / f"{tool}.fails").exists():
        sys.exit(f"{tool} is out of order")
    if (root / "starts-nothing").exists():
        return
    if tool == "chown" and os.getuid() == 0:
        flags, paths = ([word for word in arguments if word.startswith(start)] for start in "-/")
        subprocess.run(["/bin/chown", *flags, _ACCOUNT, *(f"{root}{path}" for path in paths)], check=True)
    elif "restart" in arguments:
        [unit] = (path for path in root.rglob(arguments[-1]))
        _start(root, unit_command(unit.read_text()))
    elif "bootstrap" in arguments:
        _start(root, plistlib.loads(Path(f"{root}{arguments[-1]}").read_bytes())["ProgramArguments"])
    elif {"--now", "bootout"}.intersection(arguments):
        stop(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
