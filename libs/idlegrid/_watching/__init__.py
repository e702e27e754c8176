"""Following applications and jobs as they run, and reading what they write."""
