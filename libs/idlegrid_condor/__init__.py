"""HTCondor's submit and DAG files, read into the model. It does no I/O: files come through a `Folder`."""
