import pytest

from idlegrid import Grid
from idlegrid.cli import main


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


@pytest.fixture
def cli(here, monkeypatch, capfd):
    """Runs a command in this process, with no grid. Gives its exit status, stdout and stderr."""
    monkeypatch.setenv("IDLEGRID_HOME", str(here / "home"))
    monkeypatch.delenv("IDLEGRID_URL", raising=False)
    monkeypatch.delenv("IDLEGRID_TOKEN", raising=False)

    def cli(*args):
        with pytest.raises(SystemExit) as caught:
            main(args)
        return caught.value.code, *capfd.readouterr()

    return cli
