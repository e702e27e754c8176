"""How often a service level is appraised, with the real scheduler."""

from idlegrid_model.outlines import Appraise
from tests.support.bazaar import Bazaar
from tests.support.workshop import brief_searches, job  # noqa: F401


def test_a_held_application_is_appraised_seldom_and_at_once_when_it_is_released():
    grid, asked = Bazaar(), []
    grid.group("lab", price=1)
    application = grid.order({"main": job(10, estimate=10)}, deadline="+36000s")
    grid.act("hold", application)
    grid.run_for(400)
    grid.loses = lambda message: isinstance(message, Appraise) and asked.append(message)
    grid.run_for(180)
    assert 1 <= len(asked) <= 4

    asked.clear()
    while not asked:
        grid.run_for(5)
    grid.act("release", application)
    grid.run_for(0.05)
    assert len(asked) >= 2
