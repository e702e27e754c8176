import json

from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.nesting import json_depth

TEXTS = st.text('[]{}"\\a', max_size=5)


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 0 if isinstance(value, str) else 1 + max(map(depth, inner), default=0)


@given(st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=10))
def test_brackets_in_strings_do_not_count(value):
    assert json_depth(json.dumps(value).encode()) == depth(value)
