"""The worker gateway: holds the workers' sockets, vouches for their liveness, and relays in batches.

`door` faces the workers and `uplink` the broker. The `roster` between them decides, and does no I/O.
"""
