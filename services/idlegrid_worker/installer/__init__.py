"""Sets a worker up to start at boot. The Windows service's host imports this package, so it must import nothing.

What is there already:    installed, survey
What to do, with no I/O:  layout, systemd, launchd, windows
Showing it and doing it:  steps
Run by Windows:           service_host
"""
