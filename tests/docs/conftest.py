from contextlib import ExitStack

import pytest

from tests.support.manual import Reader


@pytest.fixture
def read(tmp_path):
    """Opens a page, with the variables of a grid's user. The test fails unless it has run all of the page."""
    readers = []
    with ExitStack() as stack:

        def open_page(page, env):
            (folder := tmp_path / f"reader-{len(readers)}").mkdir()
            readers.append(stack.enter_context(Reader(page, folder, env)))
            return readers[-1]

        yield open_page
    for reader in readers:
        assert not reader.left, f"{reader.page} has commands that were not run: {[each for _, each in reader.left]}"
