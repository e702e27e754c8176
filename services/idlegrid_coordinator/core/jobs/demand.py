"""What the scheduler is told at the end of a batch: the queued jobs, and the answers to its proposals."""

from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import routes
from idlegrid_model.messages import Answer, Demand, Outgoing


def take(partition: Partition, answers: list[Answer]) -> list[Outgoing]:
    backlogs, whole = partition.backlogs, partition.backlogs.tell_all
    # While nothing is queued, what users have running decides nothing, and can wait.
    if not (answers or backlogs.has_news or (partition.usage.untold and backlogs)):
        return []
    version = partition.next_version()
    news = backlogs.take_news()
    users = partition.usage.take_news(partition.now.wall, (each.shape.owner for each in news), whole=whole)
    waiting = {each.shape.owner for each in news if each.at_most is not None}
    for figures in (each for each in users if each.user in waiting):
        figures.paces = partition.predictor.take_paces(figures.user, anyway=whole)
    return [Outgoing(routes.SCHEDULER, Demand(partition.number, version, news, answers, users, whole))]
