"""Moved to checks.conflicts."""

NOT_FOR_HOSTED = "a workflow with a mount cannot be hosted, since that folder is on its submitter's machine"
