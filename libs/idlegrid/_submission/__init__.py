"""From a command line, keywords or a workflow file to what the grid is sent. All three take one path.

    prepare         that path; idlegrid_workflows does the reading
    posting         uploading its files, and sending it
    local_files     this machine's files as its `Disk`, and their hashes
    origins         how an error names the option that it is about
    modules         a module's build
    hosted          a hosted application, to add or to run
    condor          HTCondor's files, on the local disk
    shared_folder   a workflow with the files of its submit folder
    survey          which those are; it keeps them in folder_files, and reads nodes ahead through stand_in_folders

Everything is checked here, before anything is uploaded.
"""

from idlegrid._submission.prepare import Submission, dry_run, prepare_command, prepare_overrides, prepare_workflow

__all__ = ["Submission", "dry_run", "prepare_command", "prepare_overrides", "prepare_workflow"]
