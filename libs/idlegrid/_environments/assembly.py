"""Makes an environment's archive."""

import logging
import re
from pathlib import Path

from idlegrid._environments.bytecode import compile_sources
from idlegrid._environments.conda import Download, download_packages
from idlegrid._environments.packing import write_archive, write_package
from idlegrid._environments.pythons import own_version, spec_of, version_of
from idlegrid._environments.recipes import Line, Recipe, read_recipe
from idlegrid._environments.surveys import Survey, survey
from idlegrid._environments.targets import Target, layout_of, target_of
from idlegrid._environments.wheels import install_wheels
from idlegrid_model.environments import Manifest
from idlegrid_model.errors import InvalidError

log = logging.getLogger("idlegrid")

_PYTHON_VERSION = re.compile(r"3\.\d+(\.\d+|t)?")
_NAMES_PYTHON = re.compile(r"(.*::)?python(?![\w.-])")


def pack_environment(file: Path, platform: str, python: str | None, scratch: Path, *, progress: bool) -> Path:
    """The archive is in `scratch`, which must be an empty folder."""
    target, recipe = target_of(platform), read_recipe(file)
    _ask_for_python(recipe, python)
    downloads = download_packages(recipe, target, progress=progress)
    interpreter = next((each for each in downloads if each.name == "python"), None)
    layout = layout_of(platform, version_of(interpreter)) if interpreter else None
    surveys = [survey(each, layout, scratch / f"sources-{number}") for number, each in enumerate(downloads)]
    made = _make_packages(recipe, target, interpreter, surveys, scratch) if interpreter else []
    if scripted := ", ".join(each.download.name for each in surveys if each.has_link_script):
        log.warning("workers do not run the install scripts of these packages, which may matter: %s", scripted)
    packages = {each.download.file_name: Path(each.download.path) for each in surveys}
    packages |= {package.name: package for package in made}
    manifest = Manifest(platform=platform, packages=list(packages), python=layout, variables=recipe.variables)
    write_archive(archive := scratch / "environment.tar", manifest, packages)
    return archive


def _ask_for_python(recipe: Recipe, version: str | None) -> None:
    """A requirements.txt was most likely written with the Python that its owner is running."""
    if version is not None:
        if not isinstance(version, str) or not _PYTHON_VERSION.fullmatch(version):
            raise InvalidError(f"{version!r} is not a version of Python, as text, such as '3.12'")
        recipe.conda.append(Line(spec_of(version), "the version of Python"))
    elif not recipe.conda:
        recipe.conda.append(Line(spec_of(own_version()), recipe.name))
    elif recipe.pip and not any(_NAMES_PYTHON.match(line.text) for line in recipe.conda):
        recipe.conda.append(Line("python", recipe.name))


def _make_packages(
    recipe: Recipe, target: Target, python: Download, surveys: list[Survey], scratch: Path
) -> list[Path]:
    """Removes from `surveys` the packages that pip's take the place of."""
    made, roots = [], []
    if recipe.pip:
        installed = install_wheels(recipe, target, python, surveys, scratch)
        for replaced in filter(installed.replaced.__contains__, list(surveys)):
            log.warning("%s is left out, since pip's packages need another version", replaced.download.file_name)
            surveys.remove(replaced)
        made.append(write_package(scratch, "from-pip", installed.files, installed.scripts, installed.entry_points))
        roots.append(installed.root)
    roots = [*(each.sources for each in surveys), *roots]
    if compiled := compile_sources(roots, version_of(python), scratch / "compiled"):
        made.append(write_package(scratch, "byte-code", compiled))
    return made
