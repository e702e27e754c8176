"""What programs may rely on, as it is in this source tree: a line for each fact, by topic."""

from tests.compatibility.surface import commands, printed, python, rest, settings, workflows
from tests.compatibility.surface.shapes import Records


def present_facts():
    records = Records(named=rest.record_types())
    topics = {
        "python": [*python.facts(records)],
        "commands": [*commands.facts()],
        "printed": [*printed.facts(records)],
        "routes": [*rest.facts(records)],
        "answers": records.given,
        "requests": records.taken,
        "states": records.states(),
        "workflows": workflows.facts(),
        "settings": settings.variables(),
        "policy": settings.policy_keys(),
        "executors": settings.executor_keys(),
        "metrics": settings.metrics(),
        "formats": settings.formats(),
    }
    return {topic: set(facts) for topic, facts in topics.items()}
