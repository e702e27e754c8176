from datetime import UTC, datetime, timedelta

import pytest

from idlegrid_local import certificates, settings
from idlegrid_local.plan import Plan
from idlegrid_local.settings import Options
from idlegrid_local.supervision import Supervision
from idlegrid_model.errors import InvalidError
from idlegrid_security import tls
from tests.support.servers import stopped_afterwards
from tests.support.tls import certificate_file
from tests.support.waiting import wait_until

EXPOSED = Options(listen="0.0.0.0", advertise="grid.example")


@pytest.fixture
def plan(tmp_path):
    return Plan(tmp_path, settings.load(tmp_path / settings.FILE)).with_options(EXPOSED).with_host()


def test_the_authority_is_made_once_and_only_when_it_is_needed(plan, tmp_path):
    fresh = Plan(tmp_path, settings.load(tmp_path / settings.FILE))
    for options in (Options(), Options(listen="0.0.0.0", plain_http=True), Options(listen="::", tls_cert="c")):
        assert fresh.with_options(options).settings.authority is None
        assert plan.with_options(options).with_options(EXPOSED).settings.authority == plan.settings.authority


def test_no_process_is_given_the_authoritys_key(plan):
    certificates.renew(plan.folder, plan.settings)
    plan.write_secrets()
    written = [path.read_text() for path in plan.folder.rglob("*") if path.is_file()]
    assert plan.settings.authority.certificate in written
    assert not any(plan.settings.authority.key in text for text in written)


def test_the_supervisor_renews_a_certificate_that_is_getting_old(plan):
    settings.save(plan.folder / settings.FILE, plan.settings)
    certificates.renew(plan.folder, plan.settings)
    file, now = certificates.server_file(plan.folder), datetime.now(UTC)
    names, _ = tls.names_and_end(file.read_text())
    assert {"grid.example", "localhost", "127.0.0.1"} <= set(names)
    authority = tls.Pair(plan.settings.authority.certificate, plan.settings.authority.key)
    certificate_file(file, *names, authority=authority, issued=now - timedelta(days=300))
    supervision = Supervision(plan.folder)
    with stopped_afterwards(supervision):
        supervision.apply([])
        wait_until(lambda: tls.names_and_end(file.read_text())[1] > now + timedelta(days=300))


@pytest.mark.parametrize(
    ("names", "advertise", "chosen"),
    [
        (["*.lab.example", "grid.example"], "", "grid.example"),
        (["grid.example", "192.0.2.1"], "", "192.0.2.1"),
        (["*.lab.example"], "Grid.lab.example", "grid.lab.example"),
        (["*.lab.example"], "", None),
        (["*.lab.example"], "a.b.lab.example", None),
        ([], "", None),
    ],
)
def test_a_grid_goes_by_a_name_in_the_certificate_that_was_brought(names, advertise, chosen):
    options = Options(listen="192.0.2.1", advertise=advertise)
    if chosen:
        assert certificates.choose_name(names, options) == chosen
    else:
        with pytest.raises(InvalidError, match="--advertise"):
            certificates.choose_name(names, options)
