"""Someone with no root, who has never used idlegrid."""

import os
import pwd
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from idlegrid_local.processes import inheritable_env


class User:
    """`nobody` if the tests run as root, and otherwise whoever runs them; either way with a new home folder."""

    def __init__(self, home):
        self.home = home
        nobody = pwd.getpwnam("nobody")
        self._ids = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        # Root's own Python may lie where no other user can read it.
        self.python = "/usr/bin/python3" if self._ids else sys.executable
        # Settings for proxies and certificates carry over; those that point into our own folders do not.
        ours = ("XDG_", "PYTHON", "VIRTUAL_ENV")
        self.env = {name: value for name, value in inheritable_env().items() if not name.startswith(ours)}
        self.env |= {"HOME": str(home), "PATH": os.defpath, "UV_SYSTEM_CERTS": "1"}
        self.give(home)

    @property
    def prefix(self):
        """Runs a command as this user."""
        return "setpriv --reuid={user} --regid={group} --clear-groups".format(**self._ids).split() if self._ids else []

    def give(self, path):
        if self._ids:
            subprocess.run(["chown", "-R", "{user}:{group}".format(**self._ids), path], check=True)
        return path

    def run(self, *command, check=True, **env):
        options = {"cwd": self.home, "env": self.env | env, "stdin": subprocess.DEVNULL, **self._ids}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done


@contextmanager
def new_user(folder_name):
    # Not under pytest's own folder, which is private.
    with tempfile.TemporaryDirectory(prefix=folder_name) as home:
        user = User(Path(home))
        probe = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"
        if not os.path.exists(user.python) or user.run(user.python, "-c", probe, check=False).returncode:
            pytest.skip(f"needs {user.python} to be 3.11 or later, with venv")
        yield user
