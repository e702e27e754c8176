from idlegrid_local.server_certificates import ServerCertificates
from tests.support.grid import RunningGrid


def test_certificates_are_kept_until_they_lack_a_host_or_a_file(tmp_path):
    made = ServerCertificates(tmp_path)
    assert made.provide({"rabbitmq": ["a", "b"]})
    first = made.authority.read_text()
    assert ("PRIVATE" in first, made.of("rabbitmq").stat().st_mode & 0o077) == (False, 0)
    assert not made.provide({"rabbitmq": ["b"]})
    assert made.authority.read_text() == first
    assert made.provide({"mongodb": ["a"]})
    assert made.authority.read_text() != first
    for path in (made.authority, made.of("mongodb")):
        path.unlink()
        assert made.provide()


def test_the_command_names_its_files_and_refuses_a_port(tmp_path):
    client, command = RunningGrid(tmp_path), ["servers", "certificates", "tls", "--mongodb", "::1, db.example"]
    refused = client.cli(*command, "--rabbitmq", "mq:5671", check=False)
    assert (refused.returncode, "give no port" in refused.stderr) == (2, True)
    files = client.json(*command, "--rabbitmq", "mq", "--readable")
    assert {(tmp_path / path).stat().st_mode & 0o777 for path in files.values()} == {0o644}
    assert not ServerCertificates(tmp_path / "tls").provide({"rabbitmq": ["mq"], "mongodb": ["::1", "db.example"]})
