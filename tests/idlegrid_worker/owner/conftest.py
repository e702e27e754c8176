import contextlib

import pytest

from tests.idlegrid_worker.owner.stand_ins import running_display


@pytest.fixture
def policy_file(tmp_path):
    def write(*lines):
        (path := tmp_path / "policy.yaml").write_text("".join(f"{line}\n" for line in lines))
        return str(path)

    return write


@pytest.fixture
def make_display(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(running_display(tmp_path, *options, **more))


@pytest.fixture
def display(make_display):
    """A real X server, which has had no input yet."""
    return make_display()
