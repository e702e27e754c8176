from idlegrid_coordinator.status_feed import StatusFeed
from idlegrid_model import routes
from idlegrid_model.messages import ApplicationsChanged, Outgoing, Tick


def changed(status):
    return Outgoing(routes.WATCHERS, ApplicationsChanged([status]))


def test_progress_is_held_and_merged_but_an_end_goes_first_and_at_once(sim):
    feed, other = StatusFeed(bus=None), Outgoing(routes.SCHEDULER, Tick())
    first, second = sim.submit(main={}), sim.submit(main={})
    assert feed.sift([other, changed(sim.status(first)), changed(sim.status(second))]) == [other]
    sim.finish()
    event, rest = feed.sift([other, changed(sim.status(first))])
    assert (event.message.applications, rest) == ([sim.status(first), sim.status(second)], other)
