"""Lets jobs use folders that are on their submitter's machine. `runner.mounts` makes the mounts themselves.

In the agent, which has the passes:

    hub           gives each job's mounts their file systems, and knows which jobs are waiting for a client
    line          one folder's socket to its client, through a warehouse

In a process for each mount of each job, which has no token, no address and no network connection:

    fork_server   starts them, by forking
    file_system   answers the kernel, through mfusepy
    remote        sends its calls to the agent
    backlog       writes, which are sent behind the job's back
    read_ahead    reads, which are sent ahead of a job that goes straight through a file
"""

LIBRARY = "libfuse3.so.3"
LENGTH_BYTES = 4
"""Before each frame between the agent and a file system. An empty one from the agent says to hurry."""
