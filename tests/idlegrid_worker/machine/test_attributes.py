"""What a worker finds out about its machine, and what its owner adds."""

import os

import pytest

from idlegrid_model.limits import GIB, MIB
from idlegrid_model.protocol import Ad
from idlegrid_worker.cli.attr_option import attr_warnings, read_attr
from idlegrid_worker.folder import Folder
from idlegrid_worker.machine import probes
from idlegrid_worker.machine.attributes import processor_attributes, release_attributes
from idlegrid_worker.machine.readings import MachineProbes, rounded
from idlegrid_worker.system.facts import distribution


@pytest.mark.parametrize(
    ("os_release", "expected"),
    [
        ({"ID": "ubuntu", "VERSION_ID": "22.04"}, ("Ubuntu", "Ubuntu22", 22, 2204)),
        ({"ID": "almalinux", "VERSION_ID": "9.4"}, ("AlmaLinux", "AlmaLinux9", 9, 904)),
        ({"ID": "arch"}, ("Arch", "Arch", None, None)),
    ],
)
def test_a_distribution_is_named_as_in_htcondor(os_release, expected):
    names = ("OpSysName", "OpSysAndVer", "OpSysMajorVer", "OpSysVer")
    assert tuple(map(release_attributes(*distribution(os_release)).get, names)) == expected


def test_a_processor_has_the_highest_level_whose_features_it_has_in_full():
    attributes = processor_attributes({"lm", "sse2", "cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3", "avx"})
    assert (attributes["Microarch"], attributes["has_avx"], attributes["has_avx2"]) == ("x86_64-v2", True, False)
    assert "Microarch" not in processor_attributes([])


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        (["Site=lab"], """'Site="lab"'"""),
        (["Requirements=Owner==ada"], "refers to ada,"),
        (['Site="lab"', "Fast=true", "Ram=Memory", "Rank=RequestCpus + Fast"], None),
        (["Requirements=KeyboardIdle > 900 && TARGET.Project == OpSys && CurrentTime > 0"], None),
    ],
)
def test_a_word_that_has_lost_its_quotes_draws_one_warning(pairs, words):
    ad = Ad(name="pc", platform="linux-x86_64", version="0", cpus=1, memory=1, has_bash=True, attr=read_attr(pairs))
    assert [words in warning for warning in attr_warnings(ad)] == ([True] if words else [])


def test_the_jobs_own_files_count_as_usable_but_not_their_links(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": GIB}))
    (slot := tmp_path / "slots" / "job").mkdir(parents=True)
    for path in (slot / "output", tmp_path / "cached"):
        path.write_bytes(os.urandom(MIB))
    (slot / "input").hardlink_to(tmp_path / "cached")
    (slot / "elsewhere").symlink_to(tmp_path)
    usable = probes.usable_disk(str(tmp_path), [f"{tmp_path}/slots", f"{tmp_path}/gone"])
    assert (usable - GIB) // MIB == 1


def test_readings_are_rounded_so_that_they_seldom_change():
    assert rounded(2.4, 16 * 60 + 5, 100 * GIB + 1) == rounded(2.6, 16 * 60 + 55, 103 * GIB)
    assert rounded(0.26, 7300, 103 * GIB) == ({"LoadAvg": 0.3, "TotalLoadAvg": 0.3, "KeyboardIdle": 7200}, 100 * GIB)
    assert rounded(None, None, None) == ({"LoadAvg": 0, "TotalLoadAvg": 0, "KeyboardIdle": 0}, None)


async def test_a_reading_that_fails_leaves_the_others(tmp_path):
    gauges = MachineProbes(Folder(tmp_path / "gone", "", ""), cached_bytes=lambda: 0, idle=lambda: 61)
    attributes, disk = await gauges.read()
    assert (attributes["KeyboardIdle"], disk) == (60, None)
