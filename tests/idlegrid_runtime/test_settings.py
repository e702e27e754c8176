import subprocess
import sys

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_runtime.settings import Settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_secret_can_come_from_a_file_as_an_editor_saves_it(tmp_path, encoding):
    (tmp_path / "key").write_bytes("0123456789abcdef\r\n".encode(encoding))
    assert Settings({"IDLEGRID_SIGNING_KEY_FILE": str(tmp_path / "key")}).secret("SIGNING_KEY") == "0123456789abcdef"


def test_a_secret_whose_encoding_would_be_a_guess_is_refused_and_not_quoted(tmp_path):
    (tmp_path / "key").write_bytes("0123456789abcd\xe9f".encode("cp1252"))
    with pytest.raises(InvalidError, match="IDLEGRID_SIGNING_KEY_FILE") as refusal:
        Settings({"IDLEGRID_SIGNING_KEY_FILE": str(tmp_path / "key")}).secret("SIGNING_KEY")
    assert "abcd" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("AMQP_URL", "localhost"), ("SIGNING_KEY", "short"), ("LISTEN", "8080"), ("MONGO_URL", "")],
)
def test_a_service_with_a_wrong_setting_names_it_and_exits(name, value):
    good = {"AMQP_URL": "amqp://127.0.0.1:1", "MONGO_URL": "mongodb://127.0.0.1:1", "SIGNING_KEY": "k" * 16}
    environment = {f"IDLEGRID_{key}": text for key, text in (good | {name: value}).items()}
    done = subprocess.run(
        [sys.executable, "-m", "idlegrid_coordinator"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert f"IDLEGRID_{name}" in done.stderr
    assert "Traceback" not in done.stderr
