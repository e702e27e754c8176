import glob
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import clean_path, escape_glob, glob_matches

PATHS = ["a.fa", ".hidden.fa", "b.txt", "d/a.fa", "d/e/a.fa", "d/.h/a.fa", "d/e/b.txt"]


@pytest.mark.parametrize("pattern", ["*", "*.fa", ".*", "**", "**/*.fa", "d/**", "*/a.fa", "d/**/e/*", "[ab].???", "d"])
def test_a_glob_matches_what_it_would_on_a_disk(tmp_path, pattern):
    for path in PATHS:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    on_disk = set(glob.glob(pattern, root_dir=tmp_path, recursive=True)) & set(PATHS)
    assert {path for path in PATHS if glob_matches(pattern, path)} == on_disk


@given(st.text("a.*?[]!/\\:", max_size=8))
def test_a_clean_path_stays_inside_and_matches_itself_once_escaped(text):
    try:
        path = clean_path(text)
    except InvalidError:
        return
    for spelling in (path, path.replace("\\", "/")):
        assert (posixpath.normpath(posixpath.join("/job", spelling)) + "/").startswith("/job/")
    assert clean_path(path) == path
    assert glob_matches(escape_glob(path), path)
