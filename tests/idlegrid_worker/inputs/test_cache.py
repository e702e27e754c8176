import asyncio
import hashlib
import os
from pathlib import Path

import pytest
from wasmtime import wat2wasm

from idlegrid_model.affinity import LARGE_FILE_BYTES, file_key
from idlegrid_model.files import File
from idlegrid_worker.decisions.stock import Stock
from idlegrid_worker.inputs.cache import Cache
from idlegrid_worker.inputs.contents import BLOCK, root_of
from idlegrid_worker.inputs.forms import Form, Want
from idlegrid_worker.wasm import COMPILED
from tests.idlegrid_worker.archives import tar_of
from tests.idlegrid_worker.packages import conda_package, environment_of
from tests.support.waiting import wait_until_async


class Shelf:
    """A cache with room for two small files, and the downloads that it has asked for."""

    def __init__(self, folder, limit=2 * (BLOCK + 1)):
        self.folder = folder
        self.downloads = []
        self.open = asyncio.Event()
        self.open.set()
        self._contents = {}
        self.stock, self.stock_when_told = Stock(), []
        self.cache = Cache(str(folder), limit, self._download, self.stock, self._on_loss)
        self.cache.load()

    def want(self, content, form=Form.PLAIN):
        file = File("a", hashlib.sha256(content).hexdigest(), len(content))
        self._contents[file.sha256] = content
        return Want(file, form)

    async def hold(self, content, form=Form.PLAIN):
        want = self.want(content, form)
        entry = self.cache.pin(want)
        await self.cache.ready(entry, want, "ada")
        return entry

    async def use(self, *contents):
        for content in contents:
            self.cache.unpin(await self.hold(content))

    async def holds(self, *contents):
        keys = sorted(self.want(content).key for content in contents)
        await wait_until_async(lambda: sorted(name.rsplit(".", 2)[0] for name in os.listdir(self.folder)) == keys)

    def _on_loss(self):
        self.stock_when_told.append(self.stock.keys())

    async def _download(self, owner, file, path):
        self.downloads.append(self._contents[file.sha256])
        Path(path).write_bytes(self._contents[file.sha256])
        await self.open.wait()


async def test_the_least_recently_used_goes_first(tmp_path):
    shelf = Shelf(tmp_path)
    await shelf.use(b"a", b"b", b"a", b"c")
    await shelf.holds(b"a", b"c")
    assert shelf.downloads == [b"a", b"b", b"c"]


async def test_what_is_in_use_stays_even_over_the_limit(tmp_path):
    shelf = Shelf(tmp_path)
    entries = [await shelf.hold(content) for content in (b"a", b"b", b"c")]
    await shelf.use(b"d")
    await shelf.holds(b"a", b"b", b"c")
    shelf.cache.unpin(entries[1])
    await shelf.holds(b"a", b"c")


async def test_a_restart_keeps_the_order_of_use_and_sweeps_up(tmp_path):
    await Shelf(tmp_path).use(b"a", b"b", b"a")
    (tmp_path / "new-1234").write_text("half a download")
    shelf = Shelf(tmp_path)
    await shelf.use(b"c", b"a")
    await shelf.holds(b"a", b"c")
    assert shelf.downloads == [b"c"]


async def test_a_download_that_nobody_wants_is_dropped(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.open.clear()
    holder = asyncio.create_task(shelf.hold(b"a"))
    await wait_until_async(lambda: shelf.downloads)
    entry = shelf.cache.pin(shelf.want(b"a"))
    holder.cancel()
    shelf.cache.unpin(entry)
    shelf.cache.unpin(entry)
    await shelf.holds()


@pytest.mark.parametrize("form", list(Form))
async def test_rot_that_keeps_size_and_time_is_found_after_a_restart(tmp_path, form):
    archives = {
        Form.UNPACKED: tar_of({"a": b"sound"}),
        Form.ENVIRONMENT: environment_of(conda_package({"a": b"sound"})),
        Form.WASM: bytes(wat2wasm('(module (memory (export "memory") 1) (func (export "_start")))')),
    }
    inside = f"{COMPILED}/a" if form is Form.WASM else "a"
    content = archives.get(form, b"sound")

    async def fetch():
        entry = await Shelf(tmp_path, limit=1 << 20).hold(content, form)
        return Path(entry.path) if os.path.isfile(entry.path) else Path(root_of(entry.path), inside)

    path = await fetch()
    assert await fetch() == path
    before, sound = path.stat(), path.read_bytes()
    path.chmod(0o600)
    path.write_bytes(b"moldy" + sound[5:])
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (await fetch()).read_bytes() == sound


async def test_an_archive_is_in_stock_by_its_own_size_while_any_form_of_it_is_held(tmp_path):
    large, small = tar_of({"a": os.urandom(LARGE_FILE_BYTES)}), tar_of({"b": bytes(LARGE_FILE_BYTES)})
    shelf = Shelf(tmp_path, limit=1 << 30)
    entries = [await shelf.hold(content, Form.UNPACKED) for content in (large, small)]
    assert not shelf.cache.confine(1)
    keys = [file_key(shelf.want(large).file.sha256)]
    await wait_until_async(lambda: len(os.listdir(tmp_path)) == 2)
    assert shelf.stock.keys() == Shelf(tmp_path, limit=1 << 30).stock.keys() == keys
    assert shelf.cache.stored_bytes == sum(entry.size for entry in entries)
    assert [] not in shelf.stock_when_told
    for entry in entries:
        shelf.cache.unpin(entry)
    assert (shelf.stock.keys(), shelf.cache.stored_bytes, shelf.stock_when_told[-1]) == ([], 0, [])


async def test_a_confined_cache_shrinks_at_once_and_later_grows_to_its_own_limit(tmp_path):
    shelf = Shelf(tmp_path)
    await shelf.use(b"a", b"b")
    assert shelf.cache.confine(BLOCK + 1)
    await shelf.holds(b"b")
    shelf.cache.confine(1 << 30)
    await shelf.use(b"c", b"d")
    await shelf.holds(b"c", b"d")
