"""The coordinator: the life of applications, jobs and attempts, and all that is set for the whole grid.

core         decides, with no I/O
owner        takes a partition's messages in batches: decide, write once, publish, acknowledge
stewards     load what a batch needs, and hand it to `core`
storage      the database
queries      answers that change nothing
errands      work that needs a warehouse or the history
status_feed  tells the api services of changed applications
"""
