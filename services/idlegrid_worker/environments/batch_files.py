"""`python batch_files.py COMMAND...` runs a job's command with the variables that activate.d's batch files set.

The command does not pass through cmd.exe, which would take its % and & for its own. This runs inside the job.
"""

import glob
import os
import shutil
import signal
import subprocess
import sys

_NOT_FOUND = 127


def activated() -> dict[str, str]:
    scripts = sorted(glob.glob(os.path.join(glob.escape(os.environ["CONDA_PREFIX"]), r"etc\conda\activate.d\*.bat")))
    names = {f"IDLEGRID_ACTIVATE_{number}": os.path.normpath(script) for number, script in enumerate(scripts)}
    calls = "".join(f'call "%{name}%" 1>&2 & ' for name in names)
    shell = os.environ.get("COMSPEC", "cmd.exe")
    done = subprocess.run(
        f'"{shell}" /d /u /s /c "{calls}set"', env=os.environ | names, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    pairs = (line.partition("=") for line in done.stdout.decode("utf-16-le", "replace").split("\r\n"))
    # A value with a line break in it cannot be read back, so it is taken to be unchanged.
    changed = {name.upper(): value for name, equals, value in pairs if name and equals and name not in names}
    return changed | {name: value for name, value in os.environ.items() if "\n" in value}


def main(command: list[str]) -> int:
    os.environ.update(activated())
    if (program := shutil.which(command[0])) is None:
        return _NOT_FOUND
    # The program hears Ctrl-C too, and decides.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([program, *command[1:]])


if __name__ == "__main__":
    status = main(sys.argv[1:])
    sys.exit(status - (1 << 32) if status >= 1 << 31 else status)
