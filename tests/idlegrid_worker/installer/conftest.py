import asyncio
import json
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from idlegrid_worker.cli import worker
from idlegrid_worker.installer.layout import Target
from tests.idlegrid_worker.installer import stand_in

_TOOLS = ("systemctl", "loginctl", "useradd", "userdel", "chown", "launchctl", "dscl")


class Machine:
    """A temporary root. Only stand-ins are on PATH, so no command can reach this machine's own tools."""

    def __init__(self, folder):
        self.root = folder / "root"
        self.tools = folder / "tools"
        self.target = Target("linux", True, {"HOME": "/home/ada"}, sys.executable, sys.executable, "/opt/packages")
        self.become(root=str(self.root))
        for each in (self.root, self.tools):
            each.mkdir()
        self.root.chmod(0o755)
        for tool in _TOOLS:
            command = shlex.join([sys.executable, "-IS", stand_in.__file__, str(self.root), tool])
            (self.tools / tool).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.tools / tool).chmod(0o755)

    def become(self, **fields):
        self.target = self.target._replace(**fields)

    def path(self, path):
        return Path(f"{self.root}{path}")

    def files(self):
        """All but the stand-ins' own."""
        found = (path.relative_to(self.root) for path in self.root.rglob("*") if not path.is_dir())
        return sorted(f"/{path}" for path in found if len(path.parts) > 1 and "known-workers" not in path.parts)

    def calls(self):
        notes = self.root / "calls"
        return [" ".join(json.loads(line)) for line in notes.read_text().splitlines()] if notes.exists() else []

    def run(self, *arguments, status=0):
        __tracebackhide__ = True
        env = {"PATH": str(self.tools), "IDLEGRID_JOIN_TOKEN": None}
        done = CliRunner().invoke(worker, list(map(str, arguments)), obj=self.target, env=env, catch_exceptions=False)
        journal = self.root / "journal"
        assert done.exit_code == status, done.output + (journal.read_text() if journal.exists() else "")
        return done

    async def command(self, *arguments, status=0):
        """Beside the event loop, which serves the grid that the worker dials."""
        return await asyncio.to_thread(self.run, *arguments, status=status)


@pytest.fixture
def machine(tmp_path):
    made = Machine(tmp_path)
    yield made
    stand_in.stop(made.root)
