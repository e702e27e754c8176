"""The small, long-lived process that runs one slot's jobs, one after another.

It starts without site-packages, so it may import only the standard library and modules that do the same. It touches
only its own scratch folder, the spool and, to read, the cache; and it holds no secret. So a sandbox can be put
around the whole process. In there it can import nothing once it has started.
"""
