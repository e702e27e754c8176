import pytest


@pytest.fixture
def pool(client):
    executor = client.executor()
    yield executor
    executor._dispatcher.abort()
