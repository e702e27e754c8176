"""Other grids' assignments, which run here as guests."""
