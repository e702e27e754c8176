"""From an environment.yml or a requirements.txt to the archive that workers set up.

    recipes         what such a file asks for, line by line
    targets         what is assumed of each platform's workers
    conda, solver   choosing and downloading conda packages; the second is a process of its own
    surveys         what those packages hold for Python
    pythons         a Python that runs here, of the environment's version
    wheels          what pip would add, as one more conda package
    bytecode        compiled Python, as another
    packing         writing packages and the archive, the same bytes each time
    assembly        all of that, in order

Whatever runs a package's code happens here, as the user, so that a worker has only files to unpack.
"""

from idlegrid._environments.assembly import pack_environment

__all__ = ["pack_environment"]
