import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.placeholders import fill
from idlegrid_model.spec import Step, Table
from idlegrid_model.sweeps import sweep_of
from idlegrid_model.template import Template
from tests.support.sim import file


def values(**sweep_form):
    sweep = sweep_of(Step(**sweep_form))
    return [sweep.values(position) for position in range(len(sweep))]


@pytest.mark.parametrize(("text", "indexes"), [("1-3", "1 2 3"), ("0-10:5", "0 5 10"), ("4", "4"), ("-1-0", "-1 0")])
def test_an_array_gives_its_values_as_the_index(text, indexes):
    assert [each["index"] for each in values(array=text)] == indexes.split()


def test_a_file_gives_its_path_folder_and_stem():
    assert values(each_file=[file("scans/a.b.tif"), file("top")]) == [
        {"index": "0", "file": "scans/a.b.tif", "dir": "scans", "stem": "a.b"},
        {"index": "1", "file": "top", "dir": ".", "stem": "top"},
    ]


@given(st.dictionaries(st.sampled_from("abc"), st.lists(st.text(max_size=2), min_size=1, max_size=3), min_size=1))
def test_params_give_their_cross_product_in_the_order_of_nested_loops(param):
    assert [tuple(each[name] for name in param) for each in values(param=param)] == list(
        itertools.product(*param.values())
    )


def test_any_column_name_is_a_placeholder_and_values_are_not_read_again():
    (row,) = values(each_row=Table(["dose (mg)", "b"], [["{b}", "007"]]))
    assert fill("{dose (mg)} {b} ${b} {{b}} {c} {index}", row) == "{b} 007 ${b} {b} {c} 0"


def test_a_sweeps_output_without_a_placeholder_goes_under_its_step_and_index():
    template = Template.of("fit", Step(each_line=["a[1]"], outputs=["./out/*.csv", "{line}.png"]))
    assert template.output_rules(4, {"index": "4", "line": "a[1]"}) == [("out/*.csv", "fit/4/"), ("a[[]1].png", "")]
