import os
import random
import stat

import pytest
from msgspec import msgpack

from idlegrid._mounts import confinement, folder
from idlegrid._mounts.confinement import Confinement
from idlegrid._mounts.folder import ServedFolder
from idlegrid._mounts.repeats import Answers
from idlegrid_model import mount_calls as calls
from idlegrid_model.mount_calls import CALL_ID_BYTES, CALLER, Answer, Page, Status


class Served:
    def __init__(self, root, writable=True):
        self.root = root
        self.confinement = Confinement(str(root), private=[root / "private"])
        self.answers = Answers(ServedFolder(self.confinement, writable))

    def send(self, call, id=None, mark=None, job=0, attempt=1):
        frame = (id or os.urandom(CALL_ID_BYTES)) + (mark or self.answers.mark) + CALLER.pack(1, job, attempt)
        frame += msgpack.encode(call)
        return msgpack.decode(self.answers.to(frame)[CALL_ID_BYTES:], type=Answer)

    def ask(self, call, kind):
        answer = self.send(call)
        assert not answer.error
        return msgpack.decode(answer.value, type=kind)

    def inode(self, path):
        return self.ask(calls.Stat(path), Status).inode


@pytest.fixture(params=["holding folders", "as on Windows"])
def serve(request, tmp_path, monkeypatch):
    for module in (confinement, folder):
        monkeypatch.setattr(module, "HOLDS_FOLDERS", request.param == "holding folders")
    (root := tmp_path / "root").mkdir()
    for name in ("root/sub", "root/private", "beside"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text("open" if name == "root/sub" else "secret")
    for name, target in {"out": "../beside", "abs": tmp_path / "beside/file", "in": "sub", "sub/top": ".."}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    served = []
    yield lambda **options: served.append(Served(root, **options)) or served[-1]
    for each in served:
        each.confinement.close()


def snapshot(top):
    paths = [top, *top.rglob("*")]
    return {
        path: (path.lstat().st_mode, path.lstat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths
    }


def every_call(path, other, inode):
    return [
        *(calls.Stat(path), calls.List(path), calls.ReadLink(path), calls.Open(path), calls.Read(path, inode, 0, 99)),
        *(calls.Create(path, 0o4777, False), calls.Write(path, inode, 0, b"x"), calls.Truncate(path, 1)),
        *(calls.MakeFolder(path, 0o777), calls.Remove(path, True), calls.Remove(path, False), calls.Sync(path)),
        *(calls.Rename(path, other), calls.HardLink(path, other), calls.SymbolicLink(path, other)),
        *(calls.SetMode(path, 0o6777), calls.SetTimes(path, 1, 1)),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_no_run_of_calls_reads_or_changes_anything_outside(serve, tmp_path, seed):
    served, chance, beside = serve(), random.Random(seed), tmp_path / "beside"
    before, inode = snapshot(beside), (beside / "file").stat().st_ino
    names = [b"..", b".", b"", b"out", b"abs", b"in", b"sub", b"top", b"file", b"beside", b"new", b"\0", bytes(beside)]

    def path():
        return b"/".join(chance.choices(names, k=chance.choice([1, 1, 2, 2, 3])))

    for _ in range(600):
        assert b"secret" not in bytes(served.send(chance.choice(every_call(path(), path(), inode))).value)
    assert snapshot(beside) == before
    assert sorted(os.listdir(tmp_path)) == ["beside", "root"]
    assert not [each for each in served.root.rglob("*") if each.lstat().st_mode & (stat.S_ISUID | stat.S_ISGID)]


@pytest.mark.parametrize("path", [b"../beside/file", b"out/file", b"abs", b"sub/top/../beside/file", b"private/file"])
def test_each_way_out_is_closed_to_every_call(serve, tmp_path, path):
    served, secret = serve(), tmp_path / ("root/private" if b"private" in path else "beside")
    before = snapshot(secret)
    for call in every_call(path, b"new", (secret / "file").stat().st_ino):
        # The link itself is within the folder.
        if not (path == b"abs" and isinstance(call, calls.Stat | calls.Remove | calls.Rename | calls.SetTimes)):
            assert served.send(call).error, call
    assert snapshot(secret) == before


def test_a_read_only_folder_refuses_every_change(serve):
    served = serve(writable=False)
    before = snapshot(served.root)
    changes = [
        call for call in every_call(b"sub/file", b"new", served.inode(b"sub/file")) if isinstance(call, calls.Change)
    ]
    assert {served.send(call).error for call in [*changes, calls.Open(b"sub/file", writes=True)]} == {"EROFS"}
    assert snapshot(served.root) == before


def test_links_are_told_as_they_work_on_a_worker(serve):
    served = serve()
    (served.root / "sub/whole").symlink_to(served.root / "sub/file")
    (served.root / "round").symlink_to("../root/sub")
    told = {path: served.ask(calls.ReadLink(path), bytes) for path in (b"in", b"sub/whole", b"round", b"sub/top")}
    assert list(told.values()) == [b"sub", b"file", b"sub", b".."]
    assert served.send(calls.ReadLink(b"out")).error == "EACCES"
    assert served.send(calls.SymbolicLink(b"new", b"sub/top/..")).error == "EACCES"


def test_a_folder_is_read_once_for_all_pages_of_a_listing_unless_it_changes(serve, monkeypatch):
    monkeypatch.setattr(folder, "NAMES_PER_PAGE", 2)
    served, readings, listdir = serve(), [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda where: readings.append(where) or listdir(where))

    def page(after):
        return [name for name, _ in served.ask(calls.List(b"", after), Page).entries]

    assert (page(b""), page(b"in"), len(readings)) == ([b"abs", b"in"], [b"out"], 1)
    (served.root / "jam").touch()
    os.utime(served.root, (1, 1))
    assert (page(b"in"), len(readings)) == ([b"jam", b"out"], 2)
    assert (page(b""), len(readings)) == ([b"abs", b"in"], 3)


def test_a_long_listing_comes_in_pages_and_without_pipes(serve, monkeypatch):
    monkeypatch.setattr(folder, "NAMES_PER_PAGE", 2)
    served, names, after = serve(), [], b""
    while after is not None:
        page = served.ask(calls.List(b"", after), Page)
        names, after = names + [name for name, _ in page.entries], page.last
    assert names == [b"abs", b"in", b"out", b"private", b"sub"]
    assert served.send(calls.Open(b"pipe")).error == "ENOENT"


@pytest.mark.parametrize("restarts", [False, True])
def test_a_change_that_is_sent_again_takes_effect_once(serve, restarts):
    served = serve()
    for call in [
        calls.Write(b"sub/file", served.inode(b"sub/file"), None, b"ed"),
        *(calls.Create(b"a", 0o644, True), calls.MakeFolder(b"d", 0o755), calls.Rename(b"a", b"d/b")),
        *(calls.HardLink(b"d/b", b"c"), calls.SymbolicLink(b"l", b"c"), calls.Remove(b"d/b", False)),
    ]:
        id, mark = os.urandom(CALL_ID_BYTES), served.answers.mark
        assert not served.send(call, id, mark).error
        served = serve() if restarts else served
        assert not served.send(call, id, mark).error, call
    assert (served.root / "sub/file").read_text() == "opened"
    assert served.send(calls.MakeFolder(b"d", 0o755)).error == "EEXIST"


def test_a_file_that_was_replaced_is_not_mixed_with_the_old(serve):
    served = serve()
    old = served.inode(b"sub/file")
    (served.root / "new").write_text("other")
    (served.root / "new").replace(served.root / "sub/file")
    assert served.send(calls.Read(b"sub/file", old, 0, 9)).error == "ESTALE"
    assert served.send(calls.Truncate(b"sub/file", 0, old)).error == "ESTALE"


def test_an_attempt_changes_nothing_once_a_later_one_of_its_job_has_called(serve):
    served, cut = serve(), calls.Truncate(b"sub/file", 0)
    served.send(calls.Stat(b""), attempt=2)
    assert (served.send(cut).error, (served.root / "sub/file").read_text()) == ("ESTALE", "open")
    assert not served.send(cut, job=1).error and not served.send(cut, attempt=2).error


def test_nonsense_gets_an_error(serve):
    served = serve()
    for call in (["Format", b""], ["Read", b"sub/file", 0, 0, 2**40], 7, ["Truncate", b"sub/file", -1]):
        assert served.send(call).error == "ENOSYS"


def test_a_folder_that_has_become_a_link_is_not_served(tmp_path):
    (tmp_path / "root").symlink_to(tmp_path)
    with pytest.raises(OSError, match="no longer a folder"):
        Confinement(str(tmp_path / "root"))


def test_the_private_folder_cannot_be_moved_aside_for_a_forgery_or_opened_to_others(tmp_path):
    (tmp_path / "share/private").mkdir(parents=True, mode=0o700)
    (tmp_path / "private").symlink_to("share/private")
    (tmp_path / "forged").write_text("")
    served, before = Served(tmp_path), snapshot(tmp_path)
    for call in [
        *(calls.Rename(path, b"aside") for path in (b"private", b"share", b"share/private")),
        *(calls.Remove(b"private", False), calls.Rename(b"forged", b"private"), calls.SetMode(b"share/private", 0o777)),
    ]:
        assert served.send(call).error == "EACCES", call
    served.confinement.close()
    assert snapshot(tmp_path) == before


def test_a_link_that_takes_the_folders_place_is_not_followed(serve, tmp_path):
    """Through a writable mount of the folder above it."""
    served = serve()
    served.root.rename(tmp_path / "moved")
    served.root.symlink_to("beside")
    assert served.send(calls.Stat(b"file")).error


def test_a_setuid_program_is_so_no_longer_once_it_is_changed(serve):
    served = serve()
    for call in (calls.Write(b"sub/file", served.inode(b"sub/file"), 0, b"x"), calls.Truncate(b"sub/file", 1)):
        (served.root / "sub/file").chmod(0o6755)
        assert not served.send(call).error
        assert stat.S_IMODE((served.root / "sub/file").stat().st_mode) == 0o755
