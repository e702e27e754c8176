"""Reads workflows as people write them, with the client's own reader.

readers       the child processes that do it, within limits of time and memory
child         one of those
reading       from what was written to a draft; its only I/O is what it asks of the api
listed_disk   a request's list of files, which stands for the submitter's disk
summary       the jobs that a workflow would have
"""
