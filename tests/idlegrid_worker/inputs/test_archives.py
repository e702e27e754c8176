import bz2
import io
import os
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs import archives
from idlegrid_worker.inputs.archives import unpack
from tests.idlegrid_worker.archives import tar_of, zip_of

NOISE = {"noise": bytes(range(256)) * 100}


def unpacked(folder, content):
    (folder / "archive").write_bytes(content)
    unpack(str(folder / "archive"), str(folder / "root"), "data.tgz")
    return folder / "root"


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_keeps_run_bits_links_and_a_zip_inside_it(tmp_path, compression):
    members = {".": None, "./go": b"#!", "twin": (tarfile.LNKTYPE, "./go"), "d/up": "../go", "z": zip_of({"a": b""})}
    root = unpacked(tmp_path, tar_of(members, compression))
    assert sorted(os.listdir(root)) == ["d", "go", "twin", "z"]
    assert (root / "twin").read_bytes() == (root / "d/up").read_bytes() == b"#!"
    assert (root / "go").stat().st_mode & 0o100 and not (root / "z").stat().st_mode & 0o100


def test_a_zip_from_windows_has_folders(tmp_path):
    assert (unpacked(tmp_path, zip_of({"é\\a": b"a"})) / "é/a").read_bytes() == b"a"


@pytest.mark.parametrize(
    ("system", "mode", "programs"), [(0, 0, {"sh", "elf"}), (0, 0o666, {"sh", "elf"}), (3, 0o644, set())]
)
def test_programs_are_told_by_their_content_only_where_a_zip_has_no_run_bits(tmp_path, system, mode, programs):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in {"sh": b"#!/bin/sh", "elf": b"\x7fELF", "text": b"# notes", "empty": b""}.items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = system, mode << 16 | 0x20
            archive.writestr(member, content)
    root = unpacked(tmp_path, buffer.getvalue())
    assert {path.name for path in root.iterdir() if path.stat().st_mode & 0o100} == programs


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (tar_of({"../a": b""}), "leads out"),
        (zip_of({"..\\a": b""}), "leads out"),
        (zip_of({"/a": b""}), "absolute"),
        (tar_of({"a": "/etc"}), "leads outside"),
        (zip_of({"a": "../root/b"}), "leads outside"),
        (tar_of({"a": ".", "b": "a/.."}), "leads outside"),
        (tar_of({"a": (tarfile.LNKTYPE, "../archive")}), "leads outside"),
        (tar_of({"a": "..", "a/b": b""}), "both a folder"),
        (tar_of({"a": b"", "a/b": b""}), "both a folder"),
        (tar_of({"a": (tarfile.CHRTYPE, "")}), "not a file"),
        (tar_of({"a" * 300: b""}), "too long"),
        (tar_of({"\udcff": b""}), "UTF-8"),
        (tar_of(NOISE)[:-4], "ended"),
        (tar_of(NOISE, "")[:9000], "end of data"),
        (zip_of(NOISE)[:9000], "not a whole"),
        (zip_of(NOISE).replace(b"ABC", b"abc"), "CRC"),
        (b"", "not a whole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_with_its_name_and_the_cause(tmp_path, content, words):
    with pytest.raises(JobError, match=f"'data.tgz'.*{words}") as caught:
        unpacked(tmp_path, content)
    assert caught.value.reason == "input-invalid"


PATHS = st.lists(st.sampled_from(["a", "b", ".", "..", "root"]), min_size=1, max_size=3).map("/".join)


@given(st.dictionaries(PATHS, st.none() | st.just(b"x") | PATHS, max_size=5), st.sampled_from([tar_of, zip_of]))
def test_no_archive_writes_or_links_outside(members, pack):
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top, "1", "2", "3").resolve()
        folder.mkdir(parents=True)
        try:
            root = unpacked(folder, pack(members))
            assert all(Path(os.path.realpath(path)).is_relative_to(root) for path in root.rglob("*"))
        except JobError:
            pass
        outside = [path.name for path in Path(top).rglob("*") if not path.is_relative_to(folder / "root")]
        assert sorted(outside) == ["1", "2", "3", "archive"]


@given(st.sampled_from([tar_of(NOISE, kind) for kind in ("", "gz", "bz2", "xz")] + [zip_of(NOISE)]), st.data())
def test_damage_is_never_taken_for_a_fault_of_the_machine(content, data):
    damaged = bytearray(content)
    damaged[data.draw(st.integers(-150, 150)) % len(content)] ^= data.draw(st.integers(1, 255))
    with tempfile.TemporaryDirectory() as top:
        try:
            assert unpacked(Path(top).resolve(), damaged).is_dir()
        except JobError as error:
            assert error.reason == "input-invalid"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (tar_of(dict.fromkeys(map(str, range(11)))), "archive entries"),
        (zip_of(dict.fromkeys(map(str, range(11)))), "archive entries"),
        (zip_of({"a": bytes(600_000), "b": bytes(600_000)}), "archive size"),
        (tar_of({"a": bytes(600_000), "b": (tarfile.LNKTYPE, "a")}, ""), "archive size"),
        (tar_of({"a": bytes(900_000)}, "bz2"), "archive expansion"),
        (bz2.compress(tar_of({"a": b""}, "") + bytes(900_000)), "archive expansion"),
        (zip_of({"d/" * 200 + "f": b""}), "path depth"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_is_refused_before_it_passes_a_limit(tmp_path, monkeypatch, content, name):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_ENTRIES", 10)
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 1_000_000)
    monkeypatch.setattr(archives, "ARCHIVE_BYTES_AT_ANY_RATIO", 1000)
    with pytest.raises(JobError, match=f"limit on {name}"):
        unpacked(tmp_path, content)
    assert sum(path.stat().st_size for path in (tmp_path / "root").iterdir() if path.is_file()) <= 600_000


def test_a_small_archive_may_expand_by_any_ratio(tmp_path):
    assert (unpacked(tmp_path, tar_of({"a": bytes(900_000)}, "bz2")) / "a").stat().st_size == 900_000
