"""From jobs' settings to steps: what they run, what they ask for, and which of them can share one."""
