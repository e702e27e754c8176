"""This worker's part in an MPI job. It is loaded for the first one.

Decisions, with no I/O:  chair, causes, credible, merging, launch, open_mpi
The shell around them:   run; member, and its two kinds: leader and follower; link
"""
