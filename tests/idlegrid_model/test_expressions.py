import pytest

from idlegrid_model.ads import JOB_ATTRIBUTES
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import bare_word_warnings, check_attributes, check_expression


def test_a_syntax_error_names_what_it_is_in_and_points_at_the_column():
    with pytest.raises(InvalidError) as raised:
        check_expression("Memory > > 4", "rank")
    first, *pointer = str(raised.value).split("\n")
    assert first.startswith("rank: column 10: ")
    assert pointer == ["  Memory > > 4", "           ^"]


def test_an_unknown_function_is_refused_with_the_nearest():
    with pytest.raises(InvalidError, match="no function 'isUndefind'; did you mean 'isUndefined'"):
        check_expression("isUndefind(x)", "rank")


@pytest.mark.parametrize(
    ("attr", "cause"),
    [
        ({"oWNER": '"root"'}, "the grid sets the attribute Owner"),
        ({"RequestMemory": "1"}, "use the option 'memory'"),
        ({"MY.Owner": "1"}, "cannot be an attribute's name"),
        ({"true": "1"}, "cannot be an attribute's name"),
        ({"Site": "1", "site": "2"}, "Site and site are one"),
        ({"Site": "north wing"}, """'Site="north wing"' in a shell"""),
        (dict.fromkeys("ab", f'"{"x" * 40000}"'), "the limit on attributes"),
    ],
)
def test_attributes_are_refused_with_the_cause(attr, cause):
    with pytest.raises(InvalidError, match=cause):
        check_attributes(attr, JOB_ATTRIBUTES)


def test_only_words_that_refer_to_nothing_draw_a_warning():
    fine = {"A": "4", "B": "a", "C": '"text"', "D": "TARGET.Memory", "E": "true", "F": "Owner", "G": "Memory / 2"}
    warnings = bare_word_warnings(
        {**fine, "Project": "physics", "Site": "north-wing", "Gpu": "gpu", "Q": "'x'"}, JOB_ATTRIBUTES
    )
    assert [warning.split()[0] for warning in warnings] == ["Project=physics", "Site=north-wing", "Gpu=gpu", "Q='x'"]
