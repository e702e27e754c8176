"""A whole grid in one thread, on a virtual clock, under faults that follow from a seed.

The coordinator, the scheduler and the gateway's uplink run as they are, with their bus, journal and topology. So does
the worker's state. Models stand in for RabbitMQ, MongoDB, the warehouse, sockets and the jobs' processes.

    python -m tests.simulation 0-4999      many seeds
    python -m tests.simulation 17 --trace  all that happens with one
"""
