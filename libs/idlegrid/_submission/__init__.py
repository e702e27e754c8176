"""From a command line, keywords or a workflow file to what the grid is sent. All three take one path.

    keys            the keys of a step and a workflow, and the forms that their values may take
    origins         how an error names the option, keyword or line that it is about
    workflow_file   YAML and JSON, read with yaml_file
    text, tables    files as people save them
    workflows       the steps of a workflow, and its sub-workflows
    parameters      a workflow's parameters, their arguments, and the keys that have them
    steps           one step's sweep and local files
    local_files     finding and hashing them
    patterns        which paths a pattern with placeholders could stand for
    modules         a module's build
    hosted          a hosted application, to add or to run
    condor          HTCondor's files, on the local disk
    shared_folder   a workflow with the files of its submit folder
    survey          which those are; it keeps them in folder_files, and reads nodes ahead through stand_in_folders

Everything is checked here, before anything is uploaded.
"""

from idlegrid._submission.prepare import Submission, prepare_command, prepare_overrides, prepare_workflow

__all__ = ["Submission", "prepare_command", "prepare_overrides", "prepare_workflow"]
