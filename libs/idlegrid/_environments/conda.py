"""Has the solver choose and download an environment's conda packages."""

import logging
import subprocess
import sys

import msgspec
from msgspec import Struct

from idlegrid._environments.recipes import Line, Recipe
from idlegrid._environments.targets import Target
from idlegrid_model.errors import InvalidError, UnavailableError

log = logging.getLogger("idlegrid")


class Question(Struct):
    name: str
    folder: str
    channels: list[Line]
    specs: list[Line]
    target: Target
    progress: bool


class Download(Struct):
    name: str
    version: str
    build: str
    file_name: str
    path: str


class Answer(Struct):
    packages: list[Download] = []
    """Each after those that it needs."""

    warnings: list[str] = []
    error: str = ""
    may_pass: bool = False
    """The error is the network's or a server's."""


def download_packages(recipe: Recipe, target: Target, *, progress: bool) -> list[Download]:
    # In a process of its own: the caller may have an event loop running, and should not keep the solver's memory.
    question = Question(recipe.name, str(recipe.folder), recipe.channels, recipe.conda, target, progress)
    command = [sys.executable, "-P", "-m", "idlegrid._environments.solver"]
    done = subprocess.run(command, input=msgspec.json.encode(question), stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise UnavailableError(f"{recipe.name}: the solver ended with status {done.returncode}")
    answer = msgspec.json.decode(done.stdout, type=Answer)
    for warning in answer.warnings:
        log.warning("%s", warning)
    if answer.error:
        raise (UnavailableError if answer.may_pass else InvalidError)(answer.error)
    return answer.packages
