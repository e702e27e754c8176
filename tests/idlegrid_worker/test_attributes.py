"""What a worker finds out about its machine, and what its owner adds."""

import os
import threading
import time

import psutil
import pytest

from idlegrid_model.limits import GIB, MIB
from idlegrid_model.protocol import Ad
from idlegrid_worker import probes
from idlegrid_worker.attr_option import attr_warnings, read_attr
from idlegrid_worker.machine import linux_attributes, processor_attributes
from idlegrid_worker.readings import Probe, rounded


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
    assert tuple(map(linux_attributes(os_release).get, names)) == expected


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


def test_the_keyboard_is_idle_since_the_last_read_of_a_terminal_or_else_since_boot(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 5000.0)
    monkeypatch.setattr(psutil, "boot_time", lambda: 1000.0)
    idle = [probes.keyboard_idle([f"{tmp_path}/*"])]
    for read_at in (500, 4000, 3000, 9000):
        (tmp_path / str(read_at)).touch()
        os.utime(tmp_path / str(read_at), (read_at, 5000))
        idle.append(probes.keyboard_idle([f"{tmp_path}/*"]))
    assert idle == [4000, 4000, 1000, 1000, 0]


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


async def test_a_probe_that_fails_gives_nothing():
    assert await Probe("test", lambda: 1 / 0).take() is None


async def test_a_probe_that_hangs_is_not_waited_for_and_is_asked_again_only_once_it_is_back():
    released, calls = threading.Event(), []

    def read():
        calls.append(1)
        released.wait(60)
        return 7.0

    probe = Probe("test", read, patience=0.01)
    assert [await probe.take() for _ in range(5)] == [None] * 5
    released.set()
    while await probe.take() is None:
        pass
    assert len(calls) < 5
