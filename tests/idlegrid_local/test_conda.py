import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from idlegrid_local import conda
from idlegrid_model.errors import UnavailableError

SMALL = "bzip2"
IMPOSSIBLE = "bzip2=0.0.0"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(conda, "cache_folder", lambda: tmp_path / "a cache")
    return tmp_path / "a cache"


def test_two_installs_at_once_mend_an_interrupted_one_and_a_third_does_nothing(cache, capfd):
    (cache / SMALL / "bin").mkdir(parents=True)
    (cache / SMALL / "bin" / "bzip2").write_text("half a program")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(conda.provide, [SMALL, SMALL])
    assert first == second == cache / SMALL
    assert subprocess.run([first / "bin" / "bzip2"], input=b"x", capture_output=True).stdout.startswith(b"BZh")
    assert "Fetching bzip2 from conda-forge" in capfd.readouterr().err
    assert conda.provide(SMALL) == first
    assert capfd.readouterr().err == ""


def test_with_no_build_a_program_on_path_serves(tmp_path, monkeypatch):
    (tmp_path / "server").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert conda.provide_or_find(IMPOSSIBLE, "server", "--server-url") == tmp_path / "server"


def test_with_no_build_and_no_program_the_error_lists_the_ways_out(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"(?s)has no bzip2=0.0.0.*server on PATH.*--server-url.*Compose"):
        conda.provide_or_find(IMPOSSIBLE, "server", "--server-url")


def test_a_cache_that_cannot_be_written_is_named(cache):
    cache.write_text("a file in the way")
    with pytest.raises(UnavailableError, match=r"(?s)could not fetch bzip2 .*a cache.*try again"):
        conda.provide_or_find(SMALL, "bzip2", "--server-url")
