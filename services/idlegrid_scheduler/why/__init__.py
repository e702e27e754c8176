"""Why a job is not running or a worker is idle, from the same table and order that the rounds use."""
