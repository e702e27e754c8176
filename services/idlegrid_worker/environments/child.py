"""`python -m idlegrid_worker.environments.child ARCHIVE ENTRY`."""

import sys
from functools import partial

from idlegrid_worker.environments.installing import CANNOT, install
from idlegrid_worker.inputs.contents import seal_tree
from idlegrid_worker.inputs.set_up_child import do_chore


def make_entry(archive: str, entry: str) -> None:
    install(archive, entry)
    seal_tree(entry)


if __name__ == "__main__":
    do_chore(partial(make_entry, *sys.argv[1:]), CANNOT)
