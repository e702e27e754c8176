from types import SimpleNamespace

import pytest

from idlegrid_api.endpoints.promotions import _check_can_lead
from idlegrid_model.errors import ConflictError


@pytest.mark.parametrize(
    ("name", "bridge", "kind"), [("away", "flock", "a flock"), ("volunteer-0123456789", None, "tab")]
)
def test_what_is_no_machine_is_not_told_to_change_its_policy(name, bridge, kind):
    with pytest.raises(ConflictError, match=kind):
        _check_can_lead(SimpleNamespace(name=name, bridge=bridge, attributes={}))
