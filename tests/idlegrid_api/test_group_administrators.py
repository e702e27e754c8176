import pytest

from idlegrid_api.endpoints.workers import check_administers
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.messages import Rules
from idlegrid_model.policies import GroupPolicy

RULES = Rules((1, 1), groups={"lab": GroupPolicy(administrators=["keeper"]), "office": GroupPolicy()})


def test_a_groups_administrator_may_drain_only_a_name_that_is_wholly_in_that_group():
    check_administers("keeper", RULES, {"lab"})
    for user, groups in [("keeper", {"office"}), ("keeper", {"lab", None}), ("other", {"lab"}), ("other", set())]:
        with pytest.raises(ForbiddenError):
            check_administers(user, RULES, groups)
