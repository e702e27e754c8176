"""An encrypted job on a real Windows worker, whose runners have no virtual environment."""

import secrets

from tests.idlegrid_worker.archives import zip_of
from tests.idlegrid_worker.encrypted_jobs import ENCRYPTED, decrypted, encrypt, stream
from tests.support.secrecy import files_with

COPY = """
import sys
content = open("data", "rb").read() + open("in/packed", "rb").read()
open("out", "wb").write(content)
sys.stdout.buffer.write(content * 2000)
"""


async def test_files_and_streams_are_plain_to_the_job_alone(working):
    secret, add = secrets.token_hex(16).encode(), working.warehouse.add
    ended = await working.run_python(
        COPY,
        inputs=[add("data", encrypt(b"\r\n\x1a"))],
        unpack=[add("a.zip", encrypt(zip_of({"in/packed": secret})))],
        outputs=["out"],
        **ENCRYPTED,
    )
    content = b"\r\n\x1a" + secret
    assert (decrypted(working.outputs(ended)), stream(working, ended.stdout)) == ({"out": content}, content * 2000)
    await working.until(lambda: not files_with(secret, working.worker_folder))
