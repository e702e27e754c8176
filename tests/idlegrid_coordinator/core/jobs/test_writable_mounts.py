import pytest

from tests.support.sim import A, B


@pytest.mark.parametrize(
    ("writable", "has_moved", "state"),
    [(True, True, "running"), (True, False, "succeeded"), (False, True, "succeeded")],
)
def test_a_late_success_counts_unless_the_next_attempt_may_have_written_over_it(sim, writable, has_moved, state):
    app = sim.submit(main={"mount": [{"path": "data", "id": "1" * 32, "writable": writable}]})
    first = sim.run(A)
    sim.lose(A)
    if has_moved:
        sim.run(B)
    sim.end(first)
    assert sim.states(app) == [state]
