"""The manual lists every difference, so it must name whatever the readers know."""

from pathlib import Path

import pytest

from idlegrid_condor.dags import syntax as dag_syntax
from idlegrid_condor.language import commands
from idlegrid_condor.steps.exit_policies import CAREER_ATTRIBUTES

MANUAL = (Path(__file__).parents[2] / "docs" / "htcondor.md").read_text().lower()
OTHER_SPELLINGS = {"UseOAuthServices", "+WantIOProxy"}


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(set(commands.SUPPORTED), id="supported commands"),
        pytest.param(set(" ".join(commands.REFUSED.values()).split()) - OTHER_SPELLINGS, id="refused commands"),
        pytest.param(set(dag_syntax.KEYWORDS.values()), id="keywords"),
        pytest.param(set(CAREER_ATTRIBUTES), id="attributes for policies"),
    ],
)
def test_the_manual_names_them_all(names):
    assert {name for name in names if f"`{name.lower()}`" not in MANUAL and f"`{name.lower()} " not in MANUAL} == set()
