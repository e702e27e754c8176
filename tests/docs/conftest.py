import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.manual import Reader


@pytest.fixture
def read(tmp_path):
    """Opens a page, with the variables of a grid's user. The test fails unless it has run all of the page."""
    readers = []
    with ExitStack() as stack:

        def open_page(page, env):
            (folder := tmp_path / f"reader-{len(readers)}").mkdir()
            path = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
            readers.append(stack.enter_context(Reader(page, folder, env | {"PATH": path})))
            return readers[-1]

        yield open_page
    for reader in readers:
        assert not reader.left, f"{reader.page} has commands that were not run: {[each for _, each in reader.left]}"
