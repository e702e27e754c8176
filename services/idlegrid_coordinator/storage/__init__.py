"""The database: each partition's log, the documents that it is folded into, and backups."""
