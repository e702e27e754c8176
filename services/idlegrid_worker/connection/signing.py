"""Signs with the machine's key. As a program, it signs one ad: the seed and the statement are on standard input."""

import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from idlegrid_security.keys import Purpose

_KEY_BYTES = 32

SignAd = Callable[[bytes, bytes], tuple[bytes, bytes]]
"""From a seed and a statement to the public key and the signature."""


def sign_here(purpose: "Purpose", seed: bytes, statement: bytes) -> tuple[bytes, bytes]:
    from idlegrid_security.keys import SigningKey

    key = SigningKey(seed)
    return key.public, key.sign(purpose, statement)


@lru_cache(maxsize=2)
def sign_ad_apart(seed: bytes, statement: bytes) -> tuple[bytes, bytes]:
    """In a child, since the library would keep 8 MB of the owner's memory for good. Raises OSError."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=seed + statement,
        capture_output=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"its ad could not be signed: {cause or f'status {child.returncode}'}")
    return child.stdout[:_KEY_BYTES], child.stdout[_KEY_BYTES:]


if __name__ == "__main__":
    given = sys.stdin.buffer.read()
    sys.stdout.buffer.write(b"".join(sign_here("ad", given[:_KEY_BYTES], given[_KEY_BYTES:])))
