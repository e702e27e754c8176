"""A worker of one grid, the *home*, that runs its jobs as a client of another, the *host*."""
