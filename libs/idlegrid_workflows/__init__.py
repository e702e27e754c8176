"""Workflows as people write them, read into the model. Files reach it through a `Disk`, so client and api share it.

    drafting        the way through all of these, from keys or a file to a checked workflow
    keys            the keys of a step and a workflow, and the forms that their values may take
    origins         how an error names the option, keyword or line that it is about
    workflow_file   YAML and JSON, read with yaml_file
    text, tables    files as people save them
    workflows       the steps of a workflow, and its sub-workflows
    parameters      a workflow's parameters, their arguments, and the keys that have them
    steps           one step's sweep, inputs and warnings
    mounts          the folders that it mounts
    disks, folders  where files are, and finding them there
    archives        what a ZIP or tar holds
    rebasing        a shared folder's paths, from another folder
    patterns        which paths a pattern with placeholders could stand for

Warnings go to the logger `idlegrid`.
"""
