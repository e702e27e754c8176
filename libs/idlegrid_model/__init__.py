"""Specs, states, messages and limits: what every part of idlegrid agrees on. Nothing here does I/O.

A plain job meets these, in this order. Most other modules hold the types of one feature, and are named after it.

    spec, checks          what is submitted, and what is refused
    requests, messages    what services say to each other, along `routes`
    sweeps, shapes, ads   a step's jobs, what the scheduler knows of them, and both sides as ClassAds
    protocol, template    what a worker is told and tells, and the command that it runs
    states, views         what users see
    ids, files, errors, limits, timing    what all of those use
"""

VERSION = "0.1.0"
