import os

from idlegrid_warehouse.storage.folder import Folder


def test_a_log_skips_what_it_has_and_allows_no_gap(tmp_path):
    folder, name = Folder(tmp_path), "19-0-1.stdout"
    lengths = [folder.logs.append(name, *piece) for piece in [(0, b"abc"), (0, b"ab"), (2, b"cde"), (6, b"x")]]
    assert (lengths, folder.logs.path(name).read_bytes()) == ([3, 3, 5, 5], b"abcde")


def test_only_uploads_abandoned_long_ago_are_removed(tmp_path):
    folder = Folder(tmp_path)
    for sha256 in ("aa", "bb"):
        upload = folder.uploads.begin("owner", sha256, 0)
        upload.write(b"part")
        upload.close()
    os.utime(next(tmp_path.glob("incoming/aa*")), (0, 0))
    folder.uploads.remove_abandoned()
    assert [folder.uploads.received("owner", sha256) for sha256 in ("aa", "bb")] == [0, 4]
