"""Taking room back from running jobs: whom to evict, and telling their workers."""
