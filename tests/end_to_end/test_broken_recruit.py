"""A bad machine below a real master."""

from contextlib import closing

import pytest

from tests.support.trees import Campus
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_the_root_quarantines_a_broken_recruit_and_refunds_its_failures(make_grid):
    with closing(Campus(make_grid(workers=0))) as campus:
        for name in ("hub", "broken"):
            campus.add(name)
        campus.await_tree(hub=None, broken=None)
        campus.grid.cli("workers", "promote", "hub")
        campus.await_tree(hub=None, broken="hub")

        script = '[ "$IDLEGRID_WORKER" != broken ] || exit 3; sleep 0.2; echo {index}'
        done = campus.grid.cli("run", "--array", "1-100", "--shell", script)

        assert done.stdout.split() == [str(index) for index in range(1, 101)]
        wait_until(lambda: campus.listed()["broken"].state == "quarantined")
        campus.await_tree(hub=None, broken=None)
        assert campus.listed()["hub"].state != "quarantined"
