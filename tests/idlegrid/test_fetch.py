"""Where outputs may be written. Empty files need no warehouse."""

import hashlib
import os

import pytest

from idlegrid import FileConflictError, GridError
from idlegrid._files.fetch import fetch
from idlegrid._network.connection import Connection
from idlegrid_model.files import File

EMPTY = hashlib.sha256().hexdigest()
UNUSED = Connection("http://127.0.0.1", "unused")


def get(folder, *paths, overwrite=False):
    return fetch(UNUSED, "17", [File(path, EMPTY, 0) for path in paths], folder, overwrite=overwrite, encrypted=False)


def everything(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("path", ["../out", "a/../../out", "..\\out", "{outside}/out", "", ".", "a/./b", "a\0"])
def test_a_path_from_the_server_cannot_leave_the_folder(here, path):
    with pytest.raises(GridError, match="unsafe output"):
        get(here, "fine", path.format(outside=here.parent), overwrite=True)
    assert everything(here.parent) == ["here"]


@pytest.mark.parametrize("target", ["..", "../not-yet"])
def test_a_linked_folder_cannot_lead_outside(here, target):
    os.symlink(target, "link")
    with pytest.raises(FileConflictError, match="link leads out"):
        get(here, "link/deep/out", overwrite=True)
    assert os.listdir(here.parent) == ["here"]


def test_overwriting_replaces_a_link_and_not_what_it_points_at(here, write):
    precious = write("../precious", "mine")
    os.symlink(precious, "out")
    os.link(precious, "hard")
    get(here, "out", "hard", overwrite=True)
    assert (precious.read_text(), os.path.islink("out"), os.path.getsize("hard")) == ("mine", False, 0)


def test_links_that_stay_inside_and_a_linked_fetch_folder_are_fine(here):
    os.makedirs("real/store")
    os.symlink("real", "to")
    os.symlink("store", "real/latest")
    get(here / "to", "latest/out")
    assert os.listdir("real/store") == ["out"]


def test_every_conflict_is_listed_and_nothing_is_written(here, write):
    for path in ("differs", "folder/x", "file"):
        write(path, "mine")
    write("same")
    before = everything(here)
    with pytest.raises(FileConflictError) as caught:
        get(here, "new/one", "differs", "same", "folder", "file/below")
    assert caught.value.paths == ["differs", "folder", "file/below"]
    assert str(caught.value).count("--overwrite") == str(caught.value).count("overwrite=True") == 1
    assert everything(here) == before
    with pytest.raises(FileConflictError) as caught:
        get(here, "differs", "folder", "file/below", overwrite=True)
    assert caught.value.paths == ["folder", "file/below"]
    assert "overwrite" not in str(caught.value).partition("\n")[2]
    assert (here / "differs").read_text() == "mine"


def test_two_different_files_for_one_path(here):
    with pytest.raises(FileConflictError, match=r"two different files.*--to.*to=FOLDER"):
        fetch(UNUSED, "17", [File("out", EMPTY, 0), File("out", "1" * 64, 1)], here, overwrite=True, encrypted=False)
    assert everything(here) == []
