"""What the services share: the bus and its topology, the store, settings, logs, tokens and health."""
