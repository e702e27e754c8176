"""Gets what jobs need into the cache, and keeps it there while they need it."""
