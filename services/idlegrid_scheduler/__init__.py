"""The scheduler: which queued job goes to which worker. It keeps only memory, refilled by the other services."""
