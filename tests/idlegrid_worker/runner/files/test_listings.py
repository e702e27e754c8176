import os

from idlegrid_worker.runner.files import listings


def test_a_change_within_one_tick_of_the_clock_is_seen(tmp_path):
    folders, status = listings.Listings(), os.stat(tmp_path)
    assert folders.of(str(tmp_path), status) == folders.of(str(tmp_path), status) == []
    (tmp_path / "new").touch()
    assert folders.of(str(tmp_path), status) == ["new"]


def test_a_settled_folder_is_listed_again_only_once_its_time_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "_LONGEST_TICK", -1)
    folders, status = listings.Listings(), os.stat(tmp_path)
    assert folders.of(str(tmp_path), status) == folders.of(str(tmp_path), status) == []
    (tmp_path / "new").touch()
    assert folders.of(str(tmp_path), status) == []
    while os.stat(tmp_path).st_ctime_ns == status.st_ctime_ns:
        os.utime(tmp_path)
    assert folders.of(str(tmp_path), os.stat(tmp_path)) == ["new"]
