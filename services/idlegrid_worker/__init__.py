"""The agent on each machine. Runners import this package too, so it must import nothing.

`agent` ties together the way of a plain job:

    connection   an assignment comes
    decisions    the job is taken, and given its CPUs
    inputs       what it needs is fetched into the cache
    execution    it is handed to a runner
    runner       which starts and watches it, in a process that `isolation` has set up
    results      what it left is uploaded, and its result is kept until the grid has acknowledged it

Around that:     cli, installer, machine, owner, system
For some jobs:   environments, gang and peers (MPI), mounts, wasm
Between grids:   bridge, promotion
"""
