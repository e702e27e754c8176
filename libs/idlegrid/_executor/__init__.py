"""`grid.executor()`. Calls go out in *batches*, one to a job, and those sent together are a *wave*: one application.

executor, mapping, calls    what the user holds
options                     the keys, as the workflow that every wave starts from
dispatcher                  the calls that wait, and the threads that send and stop them
batching, slots             which calls go together, and how many jobs the grid has room for
packing, sources, runtime   pickles, the user's own modules, and the program that the jobs run
remote                      that program
sending, flight             submitting a wave, and following it until it is deleted
batches, answers            what a job's streams and its end mean for its calls
"""

from idlegrid._executor.executor import GridExecutor

__all__ = ["GridExecutor"]
