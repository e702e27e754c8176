"""A stand-in for `nvidia-smi`."""

import os

FIRST, SECOND = "GPU-aaaa1111-0000", "GPU-aaaa2222-0000"

TWO_CARDS = f"""
case "$*" in
-L) echo 'GPU 0: NVIDIA A40 (UUID: {FIRST})'; echo 'GPU 1: NVIDIA A40 (UUID: {SECOND})';;
*memory.total*) echo '{FIRST}, 46068'; echo '{SECOND}, 45000';;
*compute_cap*) echo '{FIRST}, 8.6'; echo '{SECOND}, 8.6';;
*) echo 'Driver Version     : 550.54.15'; echo 'CUDA Version       : 12.4';;
esac
"""


def stand_in(folder, script=TWO_CARDS):
    """Returns an environment in which it is found."""
    program = folder / "bin" / "nvidia-smi"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
