"""What users are shown of workers, flocks, users and groups."""
