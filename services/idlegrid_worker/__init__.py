"""The agent on each machine. Runners import this package too, so it must import nothing.

Decisions, with no I/O:  state, packing, stock, outbox, requests, verdicts
The shell around them:   agent, link, execution, inputs, results, delivery, live_logs, transfers, urls
On disk:                 folder, cache, contents, archives, journal
Processes:               runners, runner/, system
What it advertises:      machine, gpus, probes, readings
MPI jobs:                peers, gang/, runner/ranks/
"""
