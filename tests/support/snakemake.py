"""Snakemake, run as a user would."""

import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support.rest import Rest

SNAKEMAKE = str(Path(sys.executable).with_name("snakemake"))
ON_THE_GRID = ("--executor", "idlegrid", "--jobs", "unlimited")


class Study:
    """A working folder."""

    def __init__(self, grid, folder):
        self.grid = grid
        self.folder = folder
        self.rest = Rest(grid.url, grid.token)
        self.env = {**grid.env, "XDG_CACHE_HOME": str(folder.parent / "cache")}
        self._known = {each["id"] for each in self.all_applications()}

    def write(self, snakefile=None, **files):
        for name, text in ({"Snakefile": snakefile} if snakefile else {}).items() | files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def read(self, name):
        return (self.folder / name).read_text()

    def start(self, *options, how=ON_THE_GRID):
        with (self.folder.parent / "said").open("w") as said:
            command = [SNAKEMAKE, *how, "--scheduler", "greedy", *options]
            return subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, stdout=said, stderr=said
            )

    @property
    def said(self):
        return (self.folder.parent / "said").read_text(errors="replace")

    def finish(self, process, status=0):
        __tracebackhide__ = True
        try:
            assert process.wait(timeout=300) == status, self.said
        finally:
            process.kill()
        assert not [*self.folder.rglob(".idlegrid-*"), *self.folder.glob(".snakemake/idlegrid-*")]
        return self.said

    def run(self, *options, status=0, how=ON_THE_GRID):
        __tracebackhide__ = True
        return self.finish(self.start(*options, how=how), status)

    def applications(self):
        """Those since this was last asked, by rule."""
        new = [each for each in self.all_applications() if each["id"] not in self._known]
        self._known |= {each["id"] for each in new}
        return [(each["name"].removeprefix("snakemake "), each["id"]) for each in reversed(new)]

    def jobs(self):
        return [(rule, job) for rule, id in self.applications() for job in self.rest.jobs(id)]

    def all_applications(self):
        return self.rest.json("GET", "/applications?limit=1000")["applications"]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not any(part.startswith(".snakemake") for part in path.parts))
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}
