"""From an environment's archive to its root, for good archives and bad ones."""

import json
import os
import subprocess
import sys
import tarfile

import pytest

from idlegrid_model.states import Reason
from idlegrid_worker.environments.installing import install
from idlegrid_worker.environments.relocation import with_usable_shebang
from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs import archives
from tests.idlegrid_worker.archives import tar_of, zip_of
from tests.idlegrid_worker.packages import PLACEHOLDER, SITE, conda_package, environment_of


def installed(folder, archive, entry="entry"):
    (folder / "archive").write_bytes(archive)
    install(str(folder / "archive"), str(folder / entry))
    return folder / entry / "root"


def refusal(folder, archive):
    with pytest.raises(JobError) as caught:
        installed(folder, archive)
    assert caught.value.reason is Reason.MODULE_INVALID
    return str(caught.value)


@pytest.mark.parametrize("old", [False, True])
def test_the_root_is_written_into_text_and_programs(tmp_path, old):
    binary = b"\0a=" + PLACEHOLDER + b"/lib:" + PLACEHOLDER + b"/x\0after"
    members = {"etc/conf": b"home=" + PLACEHOLDER + b"/etc\n", "lib/a.so.1": binary, "lib/a.so": "a.so.1"}
    root = installed(tmp_path, environment_of(conda_package(members, old=old)))
    assert (root / "etc/conf").read_text() == f"home={root}/etc\n"
    assert (root / "lib/a.so").read_bytes() == f"\0a={root}/lib:{root}/x".encode().ljust(
        len(binary) - 5, b"\0"
    ) + b"after"
    assert sorted(os.listdir(root)) == ["conda-meta", "etc", "lib"]


def test_an_old_package_lists_its_placeholders_in_has_prefix(tmp_path):
    info = {"info/paths.json": None, "info/has_prefix": b'/old text "a b"\nc\n'}
    members = {"a b": b"/old/1", "c": b"/opt/anaconda1anaconda2anaconda3/2", "d": (tarfile.LNKTYPE, "a b")}
    root = installed(tmp_path, environment_of(conda_package(members, old=True, info=info)))
    assert [(root / name).read_text() for name in members] == [f"{root}/1", f"{root}/2", "/old/1"]


@pytest.mark.parametrize("entry", ["short", "long" * 30, "with a space"])
def test_scripts_and_commands_start_wherever_the_root_is(tmp_path, entry):
    python = f'#!/bin/sh\nPYTHONPATH="$(dirname "$0")/../{SITE}" exec {sys.executable} "$@"'.encode()
    members = {
        "site-packages/greet.py": b"def main(): print('command')",
        "python-scripts/script": b"#!" + PLACEHOLDER + b"/bin/python -O\nprint('script', __debug__)",
    }
    greet = conda_package(members, index={"noarch": "python"}, entry_points=["greet = greet:main"])
    root = installed(tmp_path, environment_of(conda_package({"bin/python": python}), greet), entry)
    path = {"PATH": f"{root}/bin:{os.defpath}"}
    assert subprocess.check_output("greet; script", shell=True, env=path) == b"command\nscript False\n"


def test_only_a_shebang_in_the_root_is_rewritten():
    root = b"/" + b"r" * 130
    assert with_usable_shebang(b"#! " + root + b"/bin/perl\nx", root) == b"#!/usr/bin/env perl\nx"
    assert with_usable_shebang(b"#!/bin/sh " + root, root) == b"#!/bin/sh " + root


def test_a_later_package_takes_the_place_of_an_earlier_file_or_link(tmp_path):
    first, second = {"a": b"1", "b": "a", "c": b"1"}, {"a": b"2", "b": b"own", "c": "b"}
    root = installed(tmp_path, environment_of(conda_package(first), conda_package(second)))
    assert [(root / name).read_text() for name in "abc"] == ["2", "own", "own"]


def test_no_script_of_a_package_is_run(tmp_path):
    script = f"#!/bin/sh\ntouch {tmp_path}/ran".encode()
    names = ("bin/.tool-post-link.sh", "bin/.tool-pre-link.sh", "bin/python", "etc/conda/activate.d/a.sh")
    root = installed(tmp_path, environment_of(conda_package(dict.fromkeys(names, script) | {f"{SITE}/a.py": b""})))
    assert (root / "bin/python").exists()
    assert not (tmp_path / "ran").exists()


def listing(*entries):
    return {"info/paths.json": json.dumps({"paths": entries}).encode()}


ESCAPES = {
    "a member above the root": lambda out: environment_of(conda_package({"../../outside/kept": b"x"})),
    "an absolute member": lambda out: environment_of(conda_package({f"{out}/kept": b"x"})),
    "a link": lambda out: environment_of(conda_package({"a": f"{out}/kept"})),
    "a file below another package's link": lambda out: environment_of(
        conda_package({"a": str(out)}), conda_package({"a/kept": b"x"})
    ),
    "links that leave together": lambda out: environment_of(conda_package({"a/b": "..", "c": "a/b/../.."})),
    "a hard link": lambda out: environment_of(conda_package({"a": (tarfile.LNKTYPE, f"{out}/kept")})),
    "a placeholder behind a link": lambda out: environment_of(
        conda_package({"a": f"{out}/kept"}, info=listing({"_path": "a", "prefix_placeholder": "mine"}))
    ),
    "variables behind a link": lambda out: environment_of(conda_package({"etc/conda/env_vars.d": str(out)})),
    "a command": lambda out: environment_of(conda_package({}, entry_points=["../../../outside/kept = a:b"])),
    "site-packages": lambda out: environment_of(
        conda_package({"site-packages/kept": b"x"}, index={"noarch": "python"}),
        python={"site_packages": "../../outside", "scripts": "bin"},
    ),
}


@pytest.mark.parametrize("way", ESCAPES)
def test_nothing_leads_outside_the_root(tmp_path, way):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("mine")
    refusal(tmp_path, ESCAPES[way](outside))
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "mine"}


def test_a_placeholder_is_replaced_only_in_the_packages_own_files(tmp_path):
    (tmp_path / "kept").write_text("mine")
    info = listing({"_path": "../../kept", "prefix_placeholder": "mine"})
    installed(tmp_path, environment_of(conda_package({}, info=info)))
    assert (tmp_path / "kept").read_text() == "mine"


GOOD = conda_package({"a": b"1"})
SHORT = listing({"_path": "a", "prefix_placeholder": "/p", "file_mode": "binary"})


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (b"text", "not a plain tar"),
        (tar_of({"a": b""}, ""), "no file 'manifest.json'"),
        (tar_of({"manifest.json": b"{"}, ""), "manifest.json is damaged"),
        (environment_of(GOOD, variables={"A=": ""}), "manifest.json is damaged"),
        (environment_of(GOOD, format=2, packages=7), "upgrade idlegrid"),
        (environment_of(GOOD, platform="freebsd-x86"), "made for freebsd-x86"),
        (environment_of(GOOD, packages=["absent.conda"]), "no file 'absent.conda'"),
        (environment_of(GOOD, GOOD[:-30]), "its package 'p1.conda'"),
        (environment_of(zip_of({"info-a.tar.zst": b"not zstd"})), "its package 'p0.conda'"),
        (environment_of(tar_of({"a": b""}, "bz2")), "not a conda package"),
        (environment_of(conda_package({}, info={"info/paths.json": b"[]"})), "paths.json is damaged"),
        (environment_of(conda_package({"a": (tarfile.FIFOTYPE, "")})), "not a file, a folder or a link"),
        (environment_of(conda_package({}, index={"noarch": "python"}, entry_points=["a=b:c"]), python=None), "Python"),
        (environment_of(conda_package({"a": b"/p\0"}, info=SHORT)), "shorter --dir"),
        (environment_of(conda_package({"etc/conda/env_vars.d/a.json": b"1"})), "a.json is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_archive_is_refused_with_its_cause(tmp_path, archive, cause):
    assert cause in refusal(tmp_path, archive)


@pytest.mark.parametrize(
    ("limit", "packages"),
    [
        ("size", [conda_package({"a": bytes(60_000)})] * 2),
        ("size", [conda_package({"a": bytes(60_000), "b": (tarfile.LNKTYPE, "a")})]),
        ("size", [conda_package({"a": b"x" * 9000}, info=listing({"_path": "a", "prefix_placeholder": "x"}))]),
        ("entries", [conda_package({f"{number}": None for number in range(12)})] * 2),
    ],
    ids=["packages", "hard links", "placeholders", "folders"],
)
def test_the_archive_limits_count_all_that_is_written(tmp_path, monkeypatch, limit, packages):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 100_000)
    monkeypatch.setattr(archives, "MAX_ARCHIVE_ENTRIES", 25)
    assert f"limit on archive {limit}" in refusal(tmp_path, environment_of(*packages))
