"""An environment that was made on Linux, on a Windows worker."""

import asyncio

from idlegrid._environments import pack_environment
from idlegrid_model.modules import Build
from idlegrid_model.states import Reason

LOOK = """
import msgspec, os, ssl, sys
print(sys.platform, msgspec.json.encode(sys.argv[1:]).decode())
print(os.path.samefile(sys.prefix, os.environ["CONDA_PREFIX"]))
print(os.path.isfile(os.environ["SSL_CERT_FILE"]))
"""


async def test_its_python_compiled_wheels_commands_and_activation_scripts_work(working, tmp_path):
    (file := tmp_path / "requirements.txt").write_text("msgspec\ntqdm==4.67.1")
    (scratch := tmp_path / "packing").mkdir()
    archive = await asyncio.to_thread(pack_environment, file, "windows-x86_64", "3.11", scratch, progress=False)
    module = Build(working.warehouse.add("environment.tar", archive.read_bytes()), True, True)
    looked = await working.run(run=["python", "-c", LOOK, "a&%b%"], module=module)
    # It is OpenSSL's script that sets SSL_CERT_FILE.
    assert looked.stdout.data.split() == [b"win32", b'["a&%b%"]', b"True", b"True"], looked
    assert (await working.run(run=["tqdm", "--version"], module=module)).stdout.data.strip() == b"4.67.1"
    assert (await working.run(run=["absent"], module=module)).reason is Reason.PROGRAM_NOT_FOUND
    assert working.log.count("set up an environment") == 1
