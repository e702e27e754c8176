import pytest
from yarl import URL

from idlegrid_model.errors import ForbiddenError
from idlegrid_runtime.signing import URL_LIFETIME, Signer

SIGNED = URL(Signer("key", lambda: 1000).sign("read", "main", "files", "abc", "a&b@lab"))


def test_a_url_names_its_owner_until_it_expires():
    assert Signer("key", lambda: 1000 + URL_LIFETIME).verify("read", SIGNED.path, SIGNED.query) == "a&b@lab"
    with pytest.raises(ForbiddenError, match="expired"):
        Signer("key", lambda: 1001 + URL_LIFETIME).verify("read", SIGNED.path, SIGNED.query)


@pytest.mark.parametrize(
    ("key", "access", "url"),
    [
        ("other key", "read", SIGNED),
        ("key", "write", SIGNED),
        ("key", "read", SIGNED.with_name("abd", keep_query=True)),
        ("key", "read", SIGNED.update_query(owner="")),
        ("key", "read", SIGNED.update_query(expires="9999999999")),
        ("key", "read", SIGNED.update_query(signature="é")),
        ("key", "read", SIGNED.with_query(None)),
    ],
)
def test_it_is_good_for_nothing_else(key, access, url):
    with pytest.raises(ForbiddenError, match="not signed"):
        Signer(key, lambda: 1000).verify(access, url.path, url.query)
