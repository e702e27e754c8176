"""What the sandbox shows of the machine, and what it says of the rest."""

import pytest

from idlegrid_worker.isolation import linux
from tests.idlegrid_worker.desktops import ACCOUNTS, desktop_of


@pytest.mark.parametrize("account", ACCOUNTS)
async def test_a_share_is_there_by_the_path_that_was_typed_and_the_rest_is_said_to_be_hidden(account):
    with desktop_of(account) as desktop:
        top = desktop.top
        for name in ("one", "two", "three/inner", "open"):
            (top / "disk" / name).mkdir(parents=True)
            (top / "disk" / name / "file").write_text(f"{name} ")
        links = {"link": "disk/one", "above": "disk/three", "disk/open/link": "../../hop", "hop": "disk/two"}
        for name, target in links.items():
            (top / name).symlink_to(target)
        typed = [top / name for name in ("link", "above/inner", "disk/open", "disk/open/link", "link/file")]
        options = [word for path in typed for word in ("--share", path)]
        async with desktop.worker("strict", *options, inside=top / "disk/one") as grid:
            files = " ".join(f"{path}/file" for path in (*typed[:4], top / "disk/one"))
            assert await grid.text(f"cat {files}") == "one three/inner open two one "
            token = top / "link" / grid.token_file.relative_to(top / "disk/one")
            assert await grid.text(f"cat {token} || touch {top}/link/new || echo no") == "no\n"
            for program in (f"{top}/bin/tool", "tool"):
                ended = await grid.run(run=[program])
                assert ended.reason == "program-not-found" and "the worker's --share shows one" in ended.message


def test_a_worker_without_criu_says_so(monkeypatch, tmp_path):
    which = linux.shutil.which
    monkeypatch.setattr(linux.shutil, "which", lambda name, **keys: None if name == "criu" else which(name, **keys))
    monkeypatch.setattr(linux, "_try", lambda box: None)
    assert "there is no criu on PATH" in linux.choose("strict", [], str(tmp_path), allows_network=False).summary
