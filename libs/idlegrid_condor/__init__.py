"""HTCondor's submit and DAG files, read into the model. It does no I/O: files come through a `Folder`.

recognition    which kind of file it is
submit         a submit file as a workflow, by way of `language` and `steps`
dag            a DAG file as a workflow of nodes, by way of `dags`
stages         what a node runs once it is ready
explanations   how a submit file was read
folders        what all of these need, and answer
"""
