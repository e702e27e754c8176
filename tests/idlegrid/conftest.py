import pytest

from idlegrid import Grid


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder, with room beside it for files that lie outside."""
    folder = tmp_path / "here"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def write(here):
    def write(path, content="", mode=0o644):
        file = here / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        file.chmod(mode)
        return file

    return write


@pytest.fixture
def client(grid):
    with Grid(grid.url, grid.token) as client:
        yield client
