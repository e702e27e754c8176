"""From the files that people write to an environment that works, with a local channel and a folder of wheels."""

import itertools
import json
import os
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from idlegrid._environments import pack_environment
from idlegrid._environments.recipes import read_recipe
from idlegrid._submission.modules import packed_build
from idlegrid_model.conda_packages import Package
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_model.platforms import this_platform
from idlegrid_worker.environments.installing import install
from tests.idlegrid_worker.packages import PLACEHOLDER, Channel, add_wheel, metadata

VERSION = sysconfig.get_python_version()
SITE = f"lib/python{VERSION}/site-packages"
WHEELS = "--no-index\n--find-links wheels\n"
BACKEND = """import shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy({0!r}, wheel_directory)
    return {0!r}
"""


class Desk:
    """The current folder, with a stand-in for conda-forge whose Python hands over to the one that is running."""

    def __init__(self, folder):
        self.wheels = folder / "wheels"
        self.wheels.mkdir()
        self.forge = Channel(folder / "channels" / "conda-forge")
        python = b"#!/bin/sh\nPYTHONPATH=" + PLACEHOLDER + f'/{SITE} exec {sys.executable} -S "$@"'.encode()
        self.forge.add("python", f"{VERSION}.1", {"bin/python": python})
        self._folders = (folder / f"scratch-{number}" for number in itertools.count())

    def pack(self, name, text, platform=None, python=None):
        Path(name).write_text(text)
        (scratch := next(self._folders)).mkdir()
        return pack_environment(Path(name), platform or this_platform(), python, scratch, progress=False)

    def output(self, archive, script):
        install(str(archive), str(entry := next(self._folders)))
        environment = {"PATH": f"{entry}/root/bin:{os.defpath}", "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output(["sh", "-ec", script], env=environment, cwd=entry / "root", text=True)

    def refusal(self, *arguments, **options):
        with pytest.raises(InvalidError) as caught:
            self.pack(*arguments, **options)
        return str(caught.value)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "channels").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return Desk(tmp_path)


def manifest_of(archive):
    with tarfile.open(archive) as tar:
        return json.load(tar.extractfile("manifest.json"))


def from_pip(archive):
    with tarfile.open(archive) as tar:
        return [entry.path for entry in Package(tar.extractfile("from-pip-0-0.conda"), ".conda").paths]


def project(folder, name, tag="py3-none-any"):
    wheel = add_wheel(Path(folder), name, "1", tag=tag)
    Path(folder, "backend.py").write_text(BACKEND.format(wheel.name))
    Path(folder, "pyproject.toml").write_text(
        '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]'
    )


def test_requirements_give_a_python_with_commands_scripts_and_byte_code_and_always_the_same_bytes(desk):
    members = {
        "app.py": b"import extra, local\ndef main(): print('command')",
        "app-1.data/scripts/script": b"#!python\nimport app; print('script')",
        "app-1.data/data/share/app.txt": b"data\n",
    }
    headers = ["Provides-Extra: more", "Requires-Dist: extra; extra == 'more'"]
    add_wheel(desk.wheels, "app", "1", members, headers=headers, commands="app = app:main")
    for version in "12":
        add_wheel(desk.wheels, "extra", version)
    project("source", "local")
    Path("base.txt").write_text("app[more]  # why\n-c limits.txt")
    Path("limits.txt").write_text("extra<2")
    text = f"# Mine.\n{WHEELS}-r base.txt\n-e ./source\nabsent; sys_platform == 'win32'\n"
    archive = desk.pack("requirements.txt", text)
    script = "app; script; cat share/app.txt; python -vc 'import extra; print(extra.VERSION)' 2>&1 | grep -E 'extra|^1'"
    command, from_script, data, *importing = desk.output(archive, script).splitlines()
    assert (command, from_script, data) == ("command", "script", "data")
    assert "1" in importing
    assert any(".pyc matches" in line for line in importing)
    assert archive.read_bytes() == desk.pack("requirements.txt", text).read_bytes()


def test_pip_keeps_the_conda_packages_that_will_do_and_replaces_the_others(desk, caplog):
    for name in ("kept", "old"):
        members = {f"site-packages/{name}.py": b"VERSION = 'conda'"}
        members[f"site-packages/{name}-1.dist-info/METADATA"] = metadata(name, "1")
        desk.forge.add(name, "1", members, noarch="python", depends=["python"])
        add_wheel(desk.wheels, name, "2")
    add_wheel(desk.wheels, "app", "1", headers=["Requires-Dist: kept", "Requires-Dist: old>=2"])
    pip = "".join(f"    - {line}\n" for line in [*WHEELS.splitlines(), "app"])
    archive = desk.pack("environment.yml", f"dependencies:\n  - kept\n  - old\n  - pip:\n{pip}")
    script = f"python -c 'import app, kept, old; print(kept.VERSION, old.VERSION)'; cd {SITE}; echo *-info"
    assert desk.output(archive, script) == "conda 2\napp-1.dist-info kept-1.dist-info old-2.dist-info\n"
    assert "old-1-0.conda is left out" in caplog.text


def test_an_exported_file_works_without_its_channel_and_its_builds(desk, caplog):
    desk.forge.add("tool", "1.10", {"bin/.tool-post-link.sh": b""}, build="forge_0", depends=["base"])
    desk.forge.add("tool", "2", {})
    desk.forge.add("base", "1", {})
    text = """name: mine  # ignored
channels: [defaults]
dependencies:
  - defaults::tool=1.10=h06a4308_0
variables: {THREADS: 010, PATH: /bin}
prefix: /home/ada/envs/mine
"""
    manifest = manifest_of(desk.pack("environment.yml", text))
    assert manifest["packages"] == ["base-1-0.conda", "tool-1.10-forge_0.conda"]
    assert manifest["variables"] == {"THREADS": "010"}
    assert "environment.yml:2: conda-forge is used in the place of the channel 'defaults'" in caplog.text
    assert "environment.yml:4: there is no build" in caplog.text
    assert "install scripts of these packages, which may matter: tool" in caplog.text


def test_a_build_that_exists_is_kept_and_a_channel_may_be_a_folder(desk, tmp_path):
    own = Channel(tmp_path / "own")
    for build in ("a_0", "b_0", "c_0"):
        own.add("tool", "1", {}, build=build)
    archive = desk.pack("environment.yml", "channels: [./own, nodefaults]\ndependencies: [tool=1=b_0]")
    assert manifest_of(archive)["packages"] == ["tool-1-b_0.conda"]


def test_another_platform_gets_its_own_wheels_markers_and_layout(desk):
    for tag in ("win_amd64", "manylinux_2_17_x86_64"):
        add_wheel(desk.wheels, "native", "1", {f"{tag}.txt": b""}, tag=f"py3-none-{tag}")
    add_wheel(desk.wheels, "colours", "1")
    text = f"{WHEELS}native\ncolours; sys_platform == 'win32'\nabsent; sys_platform == 'linux'"
    files = [path for path in from_pip(desk.pack("r.txt", text, "windows-x86_64")) if "dist-info" not in path]
    assert files == ["Lib/site-packages/colours.py", "Lib/site-packages/win_amd64.txt"]


def test_source_that_builds_only_for_this_platform_is_refused_for_another(desk):
    project("source", "native", tag=f"py3-none-{sysconfig.get_platform().replace('-', '_')}")
    assert f"{SITE}/native.py" in from_pip(desk.pack("r.txt", "./source"))
    assert "add this build from a windows-x86_64 machine" in desk.refusal("r.txt", "./source", "windows-x86_64")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("e.yml", "dependencies:\n- python\n- absent", "e.yml:3: there is no package 'absent'"),
        ("e.yml", "dependencies:\n- python=2", f"the newest versions are {VERSION}.1"),
        ("e.yml", "dependencies:\n- python >>= 1", "e.yml:2: 'python >>= 1' is not a conda package"),
        ("e.yml", "dependencies:\n- needy", "__glibc >=9"),
        ("r.txt", f"{WHEELS}\n# no\nabsent>=1", "r.txt:5: pip's packages cannot be had"),
        ("r.txt", f"# no\n{WHEELS}\nnumpy=1.2", "r.txt:5: "),
        ("r.txt", f"# no\n{WHEELS}\n--what", "r.txt:5: "),
        ("r.txt", "\n-r absent.txt", "r.txt:2: cannot read 'absent.txt'"),
        ("r.txt", "-r ./r.txt", "r.txt:1: 'r.txt' includes itself"),
        ("r.txt", "# nothing\n", "r.txt names no package"),
        ("e.yml", "", "e.yml names no package"),
        ("e.yml", "- numpy", "e.yml:1: expected keys"),
        ("e.yml", "name: a\ndependencies: numpy", "e.yml:2: `dependencies` takes a list"),
        ("e.yml", "dependencies:\n- numpy: 2", "e.yml:2: only `pip:`"),
        ("e.yml", "dependencies:\n\t- numpy", "e.yml:2: "),
        ("e.yml", "dependencies: [a]\nvariables:\n  A: [1]", "e.yml:3: 'A' is not a variable"),
        ("e.yml", 'dependencies: [a]\nvariables: {A: "\\ud800"}', "e.yml:2: a backslash here"),
        ("e.yml", "dependencies: [a]\npip:\n- b", "e.yml:2: `pip:` belongs among the dependencies"),
        pytest.param("e.yml", "[" * 600, "e.yml: this is nested too deeply", id="nested"),
        ("r.txt", "\nnumpy=2.1.3=py312h58c1407_0", "r.txt:2: 'numpy=2.1.3=py312h58c1407_0' is conda's"),
        ("r.txt", "name: mine", "a name that ends in .yml"),
        ("r.txt", "python>=3.9", "choose a version with --python"),
        ("r.txt", "-f absent", "r.txt:1: there is no folder 'absent'"),
        ("r.txt", "\n./absent", "r.txt:2: pip's packages cannot be had"),
        ("r.txt", "six @ file:///absent/six_1620240208055/work", "`pip list --format=freeze`"),
        ("e.toml", "a", "environment.yml or pip's requirements.txt"),
    ],
)
def test_an_error_names_the_line_or_the_package(desk, name, text, words):
    desk.forge.add("needy", "1", {}, depends=["__glibc >=9"])
    assert words in desk.refusal(name, text)


@pytest.mark.parametrize("text", ["---", "dependencies: [a]\n---\ndependencies: [b]"])
def test_an_error_in_the_yaml_does_not_speak_of_workflows(desk, text):
    assert "workflow" not in desk.refusal("e.yml", text)


def test_specs_may_name_a_channels_subdir_the_system_and_the_plainest_processor(desk):
    desk.forge.add("tool", "1", {}, depends=["__archspec 1.* x86_64"])
    text = "dependencies: [conda-forge/linux-64::tool, __glibc>=2.17]"
    assert manifest_of(desk.pack("e.yml", text, "linux-x86_64"))["packages"] == ["tool-1-0.conda"]


def test_the_python_and_the_platform_are_checked(desk):
    assert "the version of Python: nothing matches 'python=3.2'" in desk.refusal("r.txt", "a", python="3.2")
    assert "not a version of Python" in desk.refusal("r.txt", "a", python=3.10)
    assert "cannot be made for freebsd-x86_64" in desk.refusal("r.txt", "a", "freebsd-x86_64")


def test_a_download_with_the_wrong_hash_is_refused(desk):
    desk.forge.add("tool", "1", {}).write_bytes(b"other")
    with pytest.raises(UnavailableError, match=r"tool-1-0\.conda does not have the hash"):
        desk.pack("e.yml", "dependencies: [tool]")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_like_any_other(tmp_path, encoding):
    texts = {"e.yml": "dependencies:\n- a >=1\n- pip:\n  - -r file:r.txt\n", "r.txt": "b==1 \\\n\t--hash=x\t# c\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
    recipe = read_recipe(tmp_path / "e.yml")
    assert [line.text.split() for line in recipe.conda + recipe.pip] == [["a", ">=1"], ["b==1", "--hash=x"]]


@pytest.mark.parametrize(
    ("path", "options", "words"),
    [
        (None, {}, "give either"),
        ("a", {"environment": "requirements.txt"}, "give either"),
        ("a", {"python": "3.12"}, "needs --from"),
        ("requirements.txt", {}, "write --from"),
        (None, {"environment": "requirement.txt"}, "did you mean 'requirements.txt'"),
    ],
)
def test_a_build_is_a_path_or_an_environment(desk, path, options, words):
    Path("requirements.txt").write_text("a")
    with pytest.raises(InvalidError, match=words), packed_build(path, **options, progress=False):
        pass
