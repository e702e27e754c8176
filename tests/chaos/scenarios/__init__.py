"""Features that are tried together, beside the plain jobs and under the same faults."""

from tests.chaos.scenarios.flocked_loop import FlockedLoop
from tests.chaos.scenarios.quorum import QuorumWithReplicas
from tests.chaos.scenarios.reserved_dag import ReservedDag

SCENARIOS = (FlockedLoop, ReservedDag, QuorumWithReplicas)
