import pytest

from idlegrid_runtime.logs import without_secrets
from idlegrid_runtime.settings import Settings


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot reach amqp://grid:p%40ss@a:5672,b:5672/x", "cannot reach amqp://***@a:5672,b:5672/x"),
        ("mongodb://grid:a@b@db/?authSource=admin", "mongodb://***@db/?authSource=admin"),
        ("GET /files/ab?expires=1&signature=0f3c&x=1", "GET /files/ab?expires=1&signature=***&x=1"),
        ("'Authorization': 'Bearer abc.def'", "'Authorization': 'Bearer ***'"),
        ("http://grid:8080/modules/tool@2", "http://grid:8080/modules/tool@2"),
    ],
)
def test_credentials_that_a_library_quotes_are_hidden(text, shown):
    assert without_secrets(text) == shown


def test_a_secret_setting_is_hidden_wherever_it_stands():
    key = Settings({"IDLEGRID_SIGNING_KEY": "sixteen characters long"}).secret("SIGNING_KEY")
    assert without_secrets(f"KeyError({key!r})") == "KeyError('***')"
