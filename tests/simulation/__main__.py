import argparse
import gc
import sys
import warnings
from collections import Counter

from tests.simulation.patches import NEVER_AWAITED
from tests.simulation.world import SimulationError, World


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("seeds", help="one seed, or FIRST-LAST")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    parser.add_argument("--quorum", action="store_true", help="jobs need a quorum, and one machine lies")
    parser.add_argument("--gangs", action="store_true", help="most jobs are MPI jobs")
    parser.add_argument("--levels", action="store_true", help="applications have deadlines and budgets")
    options = parser.parse_args()
    first, _, last = options.seeds.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    warnings.filterwarnings("ignore", NEVER_AWAITED)
    gc.freeze()
    seen, failed = Counter(), []
    for seed in seeds:
        world = World(seed, options.quorum, options.gangs, options.levels)
        try:
            world.run()
        except SimulationError as error:
            failed.append(seed)
            print(error, file=sys.stderr, flush=True)
        if options.trace:
            print("\n".join(world.told()))
        seen += world.seen
    print(*(f"{count:9,} {what}" for what, count in sorted(seen.items())), sep="\n")
    print(f"{len(seeds) - len(failed):,} of {len(seeds):,} seeds passed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
