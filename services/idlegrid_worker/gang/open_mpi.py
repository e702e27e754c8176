"""Open MPI speaks no PMI-1, so each of its ranks would take itself for the whole job, and give a wrong answer.

It is therefore asked for a part that it does not have, and stops in MPI_Init. Nobody sets `bml`, which has one choice.
"""

_PART = "idlegrid_cannot_start_Open_MPI__build_with_MPICH"

SETTINGS = {"OMPI_MCA_bml": _PART}
ADVICE = "it was built with Open MPI, whose ranks the grid cannot join; build it with MPICH's mpicc"


def has_stopped(stderr: bytes) -> bool:
    return f"Component: {_PART}".encode() in stderr
