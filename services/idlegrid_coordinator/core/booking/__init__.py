"""The book of reservations. It is part of the grid-wide partition, whose one writer is all that ever promises CPUs.

entries      what is stored of an offer or a reservation, and what it has been charged
shelf        the entries in memory and in the database
censuses     asking the scheduler which CPUs there are
supply       its answer, with the groups' prices and hours
timetable    what is promised at each moment, what is left, and which promises are at risk
appraisal    the price of a request, or why it is declined and the nearest times
book         the requests of people
wishes       those of applications
"""
