import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import Servers

settings.register_profile(
    "idlegrid", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("idlegrid")


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """A real RabbitMQ and a real MongoDB, shared by the whole run."""
    with Servers(tmp_path_factory.mktemp("servers")).running() as running:
        yield running


@pytest.fixture
def backends(servers):
    """A virtual host and a database prefix that no other test uses."""
    with servers.backends() as own:
        yield own
