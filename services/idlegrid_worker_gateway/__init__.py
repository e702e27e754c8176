"""The worker gateway: holds the workers' sockets, vouches for their liveness, and relays in batches."""
