"""A local grid with servers of its own, opened to a network that has only itself on it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.grid import IDLEGRID, RunningGrid

ALONE = ["unshare", "--net"]

SCRIPT = """
ip link set lo up
idlegrid up --cpus 1
idlegrid submit --shell "touch '$PWD/started'; echo x >> '$PWD/starts'; until [ -e '$PWD/go' ]; do sleep 0.1; done" > id
until [ -e started ]; do sleep 0.1; done
idlegrid up --listen 0.0.0.0 --advertise localhost
touch go
idlegrid wait "$(cat id)" --timeout 120s
idlegrid scale warehouse=2
idlegrid run -i id -o copy --replicas 2 -- cp id copy
idlegrid doctor > doctor
idlegrid down
idlegrid backup backup
"""


@pytest.mark.slow
def test_opening_a_running_grid_turns_on_tls_to_its_servers_and_a_backup_keeps_its_authority(tmp_path):
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("needs a network namespace")
    with RunningGrid(tmp_path / "zoë's home") as grid, RunningGrid(tmp_path / "restored") as restored:
        env = grid.env | {"PATH": f"{Path(IDLEGRID).parent}:{grid.env['PATH']}"}
        command = [*ALONE, "sh", "-exc", SCRIPT]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / "copy").read_text() == (tmp_path / "id").read_text()
        assert "1 node, and no alarm" in (tmp_path / "doctor").read_text()
        env = grid.local.plan().service("warehouse-2").env
        assert Path(env["IDLEGRID_AMQP_URL_FILE"]).read_text().startswith("amqps://idlegrid-warehouse:")
        assert "tls=true" in Path(env["IDLEGRID_MONGO_URL_FILE"]).read_text()

        restored.cli("restore", "backup", cwd=tmp_path)
        settings = restored.local.plan().settings
        assert settings.authority == grid.local.plan().settings.authority is not None
        assert (settings.options.is_exposed, settings.options.advertise) == (False, "")
