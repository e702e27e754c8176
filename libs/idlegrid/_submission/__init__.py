"""From a command line, keywords or a workflow file to what the grid is sent. All three take one path.

    prepare         that path; idlegrid_workflows does the reading
    posting         uploading its files, and sending it
    local_files     this machine's files as its `Disk`, and their hashes
    origins         how an error names the option that it is about
    modules         a module's build
    hosted          a hosted application, to add or to run

Everything is checked here, before anything is uploaded. Submit and DAG files go by way of `_htcondor`.
"""

from idlegrid._submission.prepare import Submission, dry_run, prepare_command, prepare_overrides, prepare_workflow

__all__ = ["Submission", "dry_run", "prepare_command", "prepare_overrides", "prepare_workflow"]
